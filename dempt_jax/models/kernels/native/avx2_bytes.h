// A product of int8 weights with inputs of one byte, for AVX2.
//
// AVX2 multiplies twice as many bytes as words in one step, but its sums then have only 16 bits. So
// each *run* of 16 inputs gets the finest scale at which no weights can make those sums overflow.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

#include "instruction_set.h"
#include "vectors.h"

namespace dempt {
namespace {

using Ints8 = std::int32_t __attribute__((vector_size(32)));
using Floats8 = float __attribute__((vector_size(32)));
using Sums16 = std::uint16_t __attribute__((vector_size(32)));  // They wrap around.

constexpr int kRunQuads = 4;
constexpr int kRun = kRunQuads * kQuad;
constexpr int kRunRows = 12;
// The instruction wants unsigned weights, so this is added to each.
constexpr int kWeightZero = 128;

// An output has two sums: of the first pair of each quad, and of the second.
struct Run {
  std::int8_t values[kRun];
  std::int16_t starts[2];  // Each sum starts by taking away what `kWeightZero` will add.
  float scale;
};

inline float Larger(float a, float b) { return a > b ? a : b; }

// Returns the step between two levels of these inputs. The largest input lies on a level.
inline float StepOf(const float* x) {
  // Both limits leave room for each input to be rounded up.
  constexpr float kPairLimit = 127;  // Times an unsigned weight, a pair must not saturate.
  constexpr float kSumLimit = 251;   // Times a signed weight, the 8 inputs of a sum must fit.
  constexpr float kTiny = 1e-30F;    // Its inverse is still finite.
  float peak = kTiny;
  float largest_pair = kTiny;
  float sums[2] = {};
  for (std::int64_t pair = 0; pair < kRun / 2; ++pair) {
    const float first = __builtin_fabsf(x[2 * pair]);
    const float second = __builtin_fabsf(x[(2 * pair) + 1]);
    peak = Larger(peak, Larger(first, second));
    largest_pair = Larger(largest_pair, first + second);
    sums[pair % 2] += first + second;
  }
  const float finest = Larger(largest_pair / kPairLimit, Larger(sums[0], sums[1]) / kSumLimit);
  const float any_nan = 0 * (sums[0] + sums[1]);  // It must reach the result.
  return (peak / __builtin_floorf(peak / finest)) + any_nan;
}

inline void EncodeRun(const float* x, Run& run) {
  run.scale = StepOf(x);
  const float inverse = 1 / run.scale;
  for (int i = 0; i < kRun; ++i) {
    const float shifted = (x[i] * inverse) + kRounder;
    run.values[i] = static_cast<std::int8_t>(Load<std::int32_t>(&shifted));
  }
  int sums[2] = {};
  for (int i = 0; i < kRun; ++i) {
    sums[i / 2 % 2] += run.values[i];
  }
  for (int half = 0; half < 2; ++half) {
    run.starts[half] = static_cast<std::int16_t>(-kWeightZero * sums[half]);
  }
}

// A tile has the first run of each row, then the second, and so on, up to a whole group.
inline void EncodeRuns(const float* x, std::int64_t rows, std::int64_t width, std::byte* encoded) {
  auto* runs = reinterpret_cast<Run*>(encoded);
  const std::int64_t padded_width = (width + kInt8Group - 1) / kInt8Group * kInt8Group;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t first = 0; first < padded_width; first += kRun) {
      Run& run = runs[(first / kRun * rows) + row];
      if (first + kRun <= width) {
        EncodeRun(x + (row * width) + first, run);
      } else {
        float padded[kRun] = {};
        for (std::int64_t i = first; i < width; ++i) {
          padded[i - first] = x[(row * width) + i];
        }
        EncodeRun(padded, run);
      }
    }
  }
}

// Finishes a sum here. Else the compiler regroups the additions, and runs out of registers.
template <class Vector>
Vector InRegister(Vector sum) {
  asm volatile("" : "+x"(sum));
  return sum;
}

inline __m256i Broadcast(const void* four) { return _mm256_set1_epi32(Load<std::int32_t>(four)); }

// Keeps a run's weights in registers, while the rows pass them.
template <int kRows>
void MultiplyRunRows(const Tile& tile) {
  constexpr int kVectors = kLine / sizeof(Ints8);
  const auto* inputs = reinterpret_cast<const Run*>(tile.inputs);
  const std::uint8_t* line = tile.panels.weights;
  const std::uint8_t* ahead = tile.ahead;
  Floats8 results[kRows][kVectors] = {};
  for (std::int64_t run = 0; run < tile.groups * (kInt8Group / kRun); ++run, inputs += kRows) {
    __m256i weights[kRunQuads][kVectors];
#pragma GCC unroll 4
    for (int quad = 0; quad < kRunQuads; ++quad, line += kLine, ahead += tile.ahead_step) {
      __builtin_prefetch(ahead);
#pragma GCC unroll 2
      for (int vector = 0; vector < kVectors; ++vector) {
        weights[quad][vector] =
            Load<__m256i>(VectorAt<Ints8>(line, tile, vector)) ^ _mm256_set1_epi8(-kWeightZero);
      }
    }
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) {
      const auto start = Sums16(Broadcast(inputs[row].starts));
      Sums16 sums[kVectors] = {start, start};
#pragma GCC unroll 4
      for (std::int64_t quad = 0; quad < kRunQuads; ++quad) {
        const __m256i values = Broadcast(inputs[row].values + (quad * kQuad));
#pragma GCC unroll 2
        for (int vector = 0; vector < kVectors; ++vector) {
          sums[vector] = InRegister(sums[vector] +
                                    Sums16(_mm256_maddubs_epi16(weights[quad][vector], values)));
        }
      }
#pragma GCC unroll 2
      for (int vector = 0; vector < kVectors; ++vector) {
        const auto total = Ints8(_mm256_madd_epi16(__m256i(sums[vector]), _mm256_set1_epi16(1)));
        results[row][vector] =
            _mm256_fmadd_ps(__builtin_convertvector(total, Floats8),
                            Splat<Floats8>(inputs[row].scale), results[row][vector]);
      }
    }
  }
  Store(results, tile);
}

template <int kRows = kRunRows>
void MultiplyRuns(const Tile& tile) {
  if (tile.rows == kRows) {
    MultiplyRunRows<kRows>(tile);
  } else if constexpr (kRows > 1) {
    MultiplyRuns<kRows - 1>(tile);
  }
}

constexpr Kernel kByteKernel = {kInt8Group,     kInt8Group / kRun * sizeof(Run),
                                kRunRows,       EncodeRuns,
                                MultiplyRuns<>, /*is_coarse=*/true};

}  // namespace
}  // namespace dempt
