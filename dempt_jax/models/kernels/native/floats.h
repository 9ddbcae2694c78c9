// The inner loops of attention, written once for every instruction set's `Floats` and `Ints`.
#pragma once

#include <cstdint>

#include "instruction_set.h"
#include "tiles.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

constexpr std::int64_t kFloatBytes = sizeof(float);
// The rows of the right matrix that are read together, while the next ones are fetched.
constexpr std::int64_t kInnerBlock = 16;

// Adds to `kRows` rows and `kVectors` vectors of columns. `Vector` may be a lone float.
template <class Vector, int kRows, int kVectors>
void AccumulateTile(const FloatProduct& part, std::int64_t column) {
  Vector sums[kRows][kVectors];
  constexpr std::int64_t kLanes = sizeof(Vector) / kFloatBytes;
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    for (int vector = 0; vector < kVectors; ++vector) {
      sums[row][vector] =
          Load<Vector>(part.sums + (row * part.sums_stride) + column + (vector * kLanes));
    }
  }
  for (std::int64_t inner = 0; inner < part.inner; ++inner) {
    const float* right = part.right + (inner * part.right_stride) + column;
    __builtin_prefetch(right + (kInnerBlock * part.right_stride));
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] +=
            Load<Vector>(right + (vector * kLanes)) * part.left[(row * part.left_stride) + inner];
      }
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vector sum = sums[row][vector];
      __builtin_memcpy(part.sums + (row * part.sums_stride) + column + (vector * kLanes), &sum,
                       sizeof sum);
    }
  }
}

// Adds to the first `kRows` rows, or to all if there are fewer.
template <class Floats, int kRows>
void AccumulateRows(const FloatProduct& part) {
  if constexpr (kRows > 1) {
    if (part.rows < kRows) {
      AccumulateRows<Floats, kRows - 1>(part);
      return;
    }
  }
  using Four = float __attribute__((vector_size(16)));
  constexpr std::int64_t kWidest = 2 * sizeof(Floats) / sizeof(float);
  std::int64_t column = 0;
  for (; column + kWidest <= part.columns; column += kWidest) {
    AccumulateTile<Floats, kRows, 2>(part, column);
  }
  for (; column + 4 <= part.columns; column += 4) {
    AccumulateTile<Four, kRows, 1>(part, column);
  }
  for (; column < part.columns; ++column) {
    AccumulateTile<float, kRows, 1>(part, column);
  }
}

template <class Vectors>
void Accumulate(const FloatProduct& whole) {
  constexpr int kRows = 4;
  for (std::int64_t inner = 0; inner < whole.inner; inner += kInnerBlock) {
    for (std::int64_t row = 0; row < whole.rows; row += kRows) {
      FloatProduct part = whole;
      part.left += (row * whole.left_stride) + inner;
      part.right += inner * whole.right_stride;
      part.sums += row * whole.sums_stride;
      part.rows -= row;
      part.inner = whole.inner - inner < kInnerBlock ? whole.inner - inner : kInnerBlock;
      AccumulateRows<typename Vectors::Floats, kRows>(part);
    }
  }
}

// Computes e^x for x <= 0, as 2^n times a Taylor series of the rest. Far below 0 it gives 0.
template <class Floats, class Ints>
Floats Exp(Floats x) {
  constexpr float kLowest = -60;
  constexpr float kLog2High = 0.693359375F;  // So short that its multiples are exact.
  constexpr float kLog2Low = -2.12194440e-4F;
  const Ints vanishes = x < kLowest;
  x = Floats(Ints(x) & ~vanishes);
  const Floats n = ((x * 1.44269504F) + kRounder) - kRounder;
  const Floats rest = (x - (n * kLog2High)) - (n * kLog2Low);
  Floats series = Floats{} + 1;
#pragma GCC unroll 7
  for (int term = 7; term > 0; --term) {
    series = 1 + (series * (rest * (1 / static_cast<float>(term))));
  }
  const Ints power = (__builtin_convertvector(n, Ints) + 127) << 23;
  return series * Floats(power & ~vanishes);
}

template <class Vectors>
void Softmax(float* scores, std::int64_t count) {
  using Floats = typename Vectors::Floats;
  using Ints = typename Vectors::Ints;
  constexpr int kLanes = sizeof(Floats) / sizeof(float);
  auto peaks = Load<Floats>(scores);
  for (std::int64_t first = 0; first < count; first += kLanes) {
    const auto some = Load<Floats>(scores + first);
    peaks = some > peaks ? some : peaks;
  }
  float peak = peaks[0];
  for (int lane = 0; lane < kLanes; ++lane) {
    peak = peaks[lane] > peak ? peaks[lane] : peak;
  }
  Floats totals = {};
  for (std::int64_t first = 0; first < count; first += kLanes) {
    const auto masses = Exp<Floats, Ints>(Load<Floats>(scores + first) - peak);
    __builtin_memcpy(scores + first, &masses, sizeof masses);
    totals += masses;
  }
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    total += totals[lane];
  }
  const float share = 1 / total;
  for (std::int64_t key = 0; key < count; ++key) {
    scores[key] *= share;
  }
}

}  // namespace
}  // namespace dempt
