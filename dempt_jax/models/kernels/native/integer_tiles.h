// The inner loops of a product with integers, written once for every instruction set.
//
// They take a `Dot`, which multiplies a vector of weights with one quad of inputs. It has all that
// `vectors.h` lists, and:
//   Widen         loads one signed byte for each lane
//   kRows         the most rows whose sums fit in the registers
//   kLimit        the largest input
//   kZero         what `Prepare` has added to each weight
//   Quad          four inputs, as `Encode` arranges them
//   Prepare       turns four bytes for each lane into what `Add` takes
//   Sums          what `Add` adds to, and `Total` turns into one integer for each lane
#pragma once

#include <cstddef>
#include <cstdint>

#include "instruction_set.h"
#include "vectors.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

struct ByteQuad {
  std::int8_t values[kQuad];
};

// The inputs of a `Dot` that multiplies bytes.
struct ByteInputs {
  static constexpr int kLimit = 127;
  using Quad = ByteQuad;
  static void Encode(const std::int32_t* values, Quad& quad) {
    for (int i = 0; i < kQuad; ++i) {
      quad.values[i] = static_cast<std::int8_t>(values[i]);
    }
  }
};

// The inputs of a `Dot` that multiplies pairs of 16 bits: the even weights, and then the odd ones.
struct PairInputs {
  static constexpr int kLimit = 32767;
  static constexpr int kZero = 0;
  struct Quad {
    std::int16_t even[2];
    std::int16_t odd[2];
  };
  static void Encode(const std::int32_t* values, Quad& quad) {
    for (std::int64_t i = 0; i < 2; ++i) {
      quad.even[i] = static_cast<std::int16_t>(values[2 * i]);
      quad.odd[i] = static_cast<std::int16_t>(values[(2 * i) + 1]);
    }
  }
};

// Inputs that share a scale. A tile has the first group of each row, then the second, and so on.
template <class Dot, int kSize>
struct Group {
  typename Dot::Quad quads[kSize / kQuad];
  float scale;
  std::int32_t excess;  // What `kZero` adds to each sum.
};

template <class Dot, int kSize>
std::int32_t Excess(const Group<Dot, kSize>& group) {
  return Dot::kZero == 0 ? 0 : group.excess;
}

template <class Dot, int kSize>
void EncodeGroup(const float* x, Group<Dot, kSize>& group) {
  // Compared by their bits, a NaN is the largest magnitude, and so reaches the result.
  constexpr std::int32_t kMagnitude = 0x7fffffff;
  constexpr std::int32_t kTiny = 0x0d000000;  // About 4e-31, whose inverse is still finite.
  std::int32_t peak_bits = kTiny;
  for (int i = 0; i < kSize; ++i) {
    const std::int32_t bits = Load<std::int32_t>(x + i) & kMagnitude;
    peak_bits = bits > peak_bits ? bits : peak_bits;
  }
  const auto peak = Load<float>(&peak_bits);
  const float inverse = Dot::kLimit / peak;

  std::int32_t values[kSize];
  std::int32_t sum = 0;
  for (int i = 0; i < kSize; ++i) {
    const float shifted = (x[i] * inverse) + kRounder;
    values[i] = static_cast<std::int16_t>(Load<std::int32_t>(&shifted));
    sum += values[i];
  }
  for (std::int64_t quad = 0; quad < kSize / kQuad; ++quad) {
    Dot::Encode(values + (quad * kQuad), group.quads[quad]);
  }
  group.scale = peak / Dot::kLimit;
  group.excess = sum * Dot::kZero;
}

template <class Dot, int kSize>
void Encode(const float* x, std::int64_t rows, std::int64_t width, std::byte* encoded) {
  auto* groups = reinterpret_cast<Group<Dot, kSize>*>(encoded);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t first = 0; first < width; first += kSize) {
      const float* values = x + (row * width) + first;
      auto& group = groups[(first / kSize * rows) + row];
      if (first + kSize <= width) {
        EncodeGroup(values, group);
      } else {
        float padded[kSize] = {};
        __builtin_memcpy(padded, values, (width - first) * sizeof(float));
        EncodeGroup(padded, group);
      }
    }
  }
}

// Adds one quad of each row's inputs, times the weights in the line's bits `kMask << kShift`.
template <class Dot, int kShift, std::int32_t kMask, class Inputs, int kRows, int kVectors>
[[gnu::always_inline]] inline void AddQuad(typename Dot::Sums (&sums)[kRows][kVectors],
                                           const std::uint8_t* line, const Tile& tile,
                                           const Inputs* inputs, int quad) {
  using Ints = typename Dot::Ints;
  decltype(Dot::Prepare(Ints{})) weights[kVectors];
#pragma GCC unroll 4
  for (int vector = 0; vector < kVectors; ++vector) {
    weights[vector] =
        Dot::Prepare((Load<Ints>(VectorAt<Ints>(line, tile, vector)) >> kShift) & kMask);
  }
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      Dot::Add(sums[row][vector], weights[vector], inputs[row].quads[quad]);
    }
  }
}

// Multiplies exactly `kRows` rows. Within a group the sums are integers, and so exact.
template <class Dot, int kSize, int kRows>
void MultiplyRows(const Tile& tile) {
  using Ints = typename Dot::Ints;
  using Floats = typename Dot::Floats;
  constexpr bool kIsInt4 = kSize == kInt4Group;
  constexpr int kLanes = sizeof(Ints) / kQuad;
  constexpr int kVectors = kTileVectors<Dot>;
  constexpr int kLines = kSize / kQuad / (kIsInt4 ? 2 : 1);
  constexpr std::int32_t kNibbles = 0x0f0f0f0f;

  const auto* inputs = reinterpret_cast<const Group<Dot, kSize>*>(tile.inputs);
  const std::uint8_t* line = tile.panels.weights;
  const std::uint8_t* ahead = tile.ahead;
  Floats results[kRows][kVectors] = {};
  for (std::int64_t group = 0; group < tile.groups; ++group, inputs += kRows) {
    typename Dot::Sums sums[kRows][kVectors] = {};
#pragma GCC unroll 2
    for (int number = 0; number < kLines; ++number, line += kLine) {
      Prefetch<Dot>(ahead, tile);
      if constexpr (kIsInt4) {
        AddQuad<Dot, 0, kNibbles>(sums, line, tile, inputs, number);
        AddQuad<Dot, 4, kNibbles>(sums, line, tile, inputs, number + kLines);
      } else {
        AddQuad<Dot, 0, -1>(sums, line, tile, inputs, number);
      }
    }
#pragma GCC unroll 4
    for (std::int64_t vector = 0; vector < kVectors; ++vector) {
      auto scales = Splat<Floats>(1);
      if constexpr (kIsInt4) {
        const std::int64_t output = vector * kLanes;
        const std::int64_t number =
            (output / kPanel * tile.panels.bytes / (kLines * std::int64_t{kLine})) + group;
        const Ints whole = Dot::Widen(tile.panels.scales + (number * kPanel) + (output % kPanel));
        scales = __builtin_convertvector(whole, Floats);
      }
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) {
        const Ints total = Dot::Total(sums[row][vector]) - Excess(inputs[row]);
        results[row][vector] = Dot::Fma(__builtin_convertvector(total, Floats),
                                        scales * inputs[row].scale, results[row][vector]);
      }
    }
  }
  Store(results, tile);
}

template <class Dot, int kSize, int kRows = Dot::kRows>
void MultiplyTile(const Tile& tile) {
  if (tile.rows == kRows) {
    MultiplyRows<Dot, kSize, kRows>(tile);
  } else if constexpr (kRows > 1) {
    MultiplyTile<Dot, kSize, kRows - 1>(tile);
  }
}

template <class Dot, int kSize>
constexpr Kernel KernelOf() {
  return {kSize, sizeof(Group<Dot, kSize>), Dot::kRows, Encode<Dot, kSize>,
          MultiplyTile<Dot, kSize>};
}

// A `Transposer`, which turns squares of four inputs by four outputs. `scales` is null for int8.
inline void TransposeIntegers(const std::uint8_t* weights, const std::int8_t* scales,
                              std::int64_t first, std::uint8_t* lines) {
  using Square = std::int8_t __attribute__((vector_size(16)));
  using Products = std::int16_t __attribute__((vector_size(32)));
  using Words = std::int32_t __attribute__((vector_size(16)));
  const std::int64_t group = first / kInt4Group;
  const std::uint8_t* source =
      weights + ((scales != nullptr ? group * kQuad : first / kQuad) * kLine);
  for (std::int64_t inputs = 0; inputs < kQuad; ++inputs) {
    for (std::int64_t outputs = 0; outputs < kQuad; ++outputs) {
      auto square = Load<Square>(source + (inputs * kLine) + (outputs * sizeof(Square)));
      square = __builtin_shufflevector(square, square, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7,
                                       11, 15);
      if (scales != nullptr) {
        const Square values = ((first % kInt4Group != 0 ? square >> 4 : square) & 15) - kInt4Zero;
        const Words own =
            Words{} + Load<std::int32_t>(scales + (group * kPanel) + (outputs * kQuad));
        const Products products = __builtin_convertvector(values, Products) *
                                  __builtin_convertvector(Load<Square>(&own), Products);
        // Halves go up in one lane and down in the next, so that the rounding has no bias.
        const Products half = {4, 3, 4, 3, 3, 4, 3, 4, 4, 3, 4, 3, 3, 4, 3, 4};
        static_assert(kTransposedInt4Divisor == 1 << 3);
        square = __builtin_convertvector((products + half) >> 3, Square);
      }
      __builtin_memcpy(lines + (outputs * kLine) + (inputs * sizeof square), &square,
                       sizeof square);
    }
  }
}

}  // namespace
}  // namespace dempt
