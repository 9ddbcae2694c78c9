// The inner loops of a product with float32 or bfloat16, written once for every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "instruction_set.h"
#include "vectors.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

// A tile has the first group of each row, then the second, and so on.
struct FloatGroup {
  float values[kFloatGroup];
};

inline void EncodeFloats(const float* x, std::int64_t rows, std::int64_t width,
                         std::byte* encoded) {
  auto* groups = reinterpret_cast<FloatGroup*>(encoded);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t first = 0; first < width; first += kFloatGroup) {
      const float* values = x + (row * width) + first;
      FloatGroup& group = groups[(first / kFloatGroup * rows) + row];
      if (first + kFloatGroup <= width) {
        group = Load<FloatGroup>(values);
      } else {
        group = {};
        __builtin_memcpy(&group, values, (width - first) * sizeof(float));
      }
    }
  }
}

// Loads each lane's weight for an input, from the lines that start at input 0. A bfloat16 is the
// high half of a float32, and a line has two.
template <class Ints, class Floats, int kBits>
Floats LoadWeights(const std::uint8_t* lines, std::int64_t input) {
  const auto words = Load<Ints>(lines + (input * kBits / 32 * kLine));
  if constexpr (kBits == 32) {
    return Floats(words);
  } else {
    return Floats(input % 2 == 0 ? words << 16 : words & ~0xffff);
  }
}

// Multiplies exactly `kRows` rows.
template <class Vectors, int kBits, int kRows>
void MultiplyFloatRows(const Tile& tile) {
  using Ints = typename Vectors::Ints;
  using Floats = typename Vectors::Floats;
  constexpr int kVectors = kTileVectors<Vectors>;
  constexpr int kPairBytes = 2 * kLine * kBits / 32;

  const auto* inputs = reinterpret_cast<const FloatGroup*>(tile.inputs);
  const std::uint8_t* lines = tile.panels.weights;
  const std::uint8_t* ahead = tile.ahead;
  Floats sums[kRows][kVectors] = {};
  for (std::int64_t group = 0; group < tile.groups; ++group, inputs += kRows) {
#pragma GCC unroll 1
    for (int pair = 0; pair < kFloatGroup; pair += 2, lines += kPairBytes) {
      for (int byte = 0; byte < kPairBytes; byte += kLine) {
        Prefetch<Vectors>(ahead, tile);
      }
#pragma GCC unroll 2
      for (int input = 0; input < 2; ++input) {
        Floats weights[kVectors];
#pragma GCC unroll 4
        for (int vector = 0; vector < kVectors; ++vector) {
          weights[vector] =
              LoadWeights<Ints, Floats, kBits>(VectorAt<Ints>(lines, tile, vector), input);
        }
#pragma GCC unroll 24
        for (int row = 0; row < kRows; ++row) {
          const auto value = Splat<Floats>(inputs[row].values[pair + input]);
#pragma GCC unroll 4
          for (int vector = 0; vector < kVectors; ++vector) {
            sums[row][vector] = Vectors::Fma(weights[vector], value, sums[row][vector]);
          }
        }
      }
    }
  }
  Store(sums, tile);
}

template <class Vectors, int kBits, int kRows = Vectors::kFloatRows>
void MultiplyFloatTile(const Tile& tile) {
  if (tile.rows == kRows) {
    MultiplyFloatRows<Vectors, kBits, kRows>(tile);
  } else if constexpr (kRows > 1) {
    MultiplyFloatTile<Vectors, kBits, kRows - 1>(tile);
  }
}

template <class Vectors, int kBits>
constexpr Kernel FloatKernelOf() {
  return {kFloatGroup, sizeof(FloatGroup), Vectors::kFloatRows, EncodeFloats,
          MultiplyFloatTile<Vectors, kBits>};
}

// A `Transposer`, which turns squares of four inputs by four outputs.
template <int kBits>
void TransposeFloats(const std::uint8_t* weights, const std::int8_t* /*scales*/, std::int64_t first,
                     std::uint8_t* lines) {
  using Ints = std::int32_t __attribute__((vector_size(16)));
  using Four = float __attribute__((vector_size(16)));
  for (std::int64_t inputs = 0; inputs < kPanel; inputs += 4) {
    for (std::int64_t outputs = 0; outputs < kPanel; outputs += 4) {
      const std::uint8_t* source =
          weights + ((first + inputs) * kBits / 32 * kLine) + (outputs * kQuad);
      Four square[4];
#pragma GCC unroll 4
      for (int input = 0; input < 4; ++input) {
        square[input] = LoadWeights<Ints, Four, kBits>(source, input);
      }
#pragma GCC unroll 2
      for (int round = 0; round < 2; ++round) {  // Interleaving twice transposes.
        const Four before[4] = {square[0], square[1], square[2], square[3]};
        square[0] = __builtin_shufflevector(before[0], before[2], 0, 4, 1, 5);
        square[1] = __builtin_shufflevector(before[0], before[2], 2, 6, 3, 7);
        square[2] = __builtin_shufflevector(before[1], before[3], 0, 4, 1, 5);
        square[3] = __builtin_shufflevector(before[1], before[3], 2, 6, 3, 7);
      }
#pragma GCC unroll 4
      for (int output = 0; output < 4; ++output) {
        __builtin_memcpy(lines + ((outputs + output) * kLine) + (inputs * kQuad), &square[output],
                         sizeof(Four));
      }
    }
  }
}

}  // namespace
}  // namespace dempt
