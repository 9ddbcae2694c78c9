// The inner loops of attention, written once for every instruction set.
#pragma once

#include <cstdint>

#include "instruction_set.h"
#include "vectors.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

// How many rows ahead the right matrix is fetched.
constexpr std::int64_t kRowsAhead = 16;

// Adds to `kRows` rows and `kVectors` vectors of columns. If `kIsLast`, the columns end in it.
template <class Vectors, int kRows, int kVectors, bool kIsLast = false>
void AccumulateTile(const FloatProduct& part, std::int64_t column) {
  using Floats = typename Vectors::Floats;
  constexpr std::int64_t kLanes = sizeof(Floats) / sizeof(float);
  const int count = kIsLast ? static_cast<int>(part.columns - column) : kLanes;
  const auto load = [&](const float* from) {
    return kIsLast ? Vectors::LoadFirst(from, count) : Load<Floats>(from);
  };
  Floats sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      sums[row][vector] = load(part.sums + (row * part.sums_stride) + column + (vector * kLanes));
    }
  }
  for (std::int64_t inner = 0; inner < part.inner; ++inner) {
    Floats right[kVectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      const float* from = part.right + (inner * part.right_stride) + column + (vector * kLanes);
      if (vector * sizeof(Floats) % kLine == 0) {
        __builtin_prefetch(from + (kRowsAhead * part.right_stride));
      }
      right[vector] = load(from);
    }
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const auto left =
          Splat<Floats>(part.left[(row * part.left_stride) + (inner * part.left_step)]);
#pragma GCC unroll 4
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] = Vectors::Fma(right[vector], left, sums[row][vector]);
      }
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      const Floats sum = sums[row][vector];
      __builtin_memcpy(part.sums + (row * part.sums_stride) + column + (vector * kLanes), &sum,
                       count * sizeof(float));
    }
  }
}

// Adds to `kRows` rows from `column` on, in the widest tiles that fit.
template <class Vectors, int kRows, int kVectors = Vectors::kWideVectors>
void AccumulateColumns(const FloatProduct& part, std::int64_t column) {
  constexpr std::int64_t kWidth = kVectors * sizeof(typename Vectors::Floats) / sizeof(float);
  for (; column + kWidth <= part.columns; column += kWidth) {
    AccumulateTile<Vectors, kRows, kVectors>(part, column);
  }
  if constexpr (kVectors > 1) {
    AccumulateColumns<Vectors, kRows, kVectors / 2>(part, column);
  } else if (column < part.columns) {
    AccumulateTile<Vectors, kRows, 1, true>(part, column);
  }
}

// Adds to all rows, in the highest tiles that fit.
template <class Vectors, int kRows = 6>
void AccumulateRows(FloatProduct part) {
  for (; part.rows >= kRows; part.rows -= kRows) {
    AccumulateColumns<Vectors, kRows>(part, 0);
    part.left += kRows * part.left_stride;
    part.sums += kRows * part.sums_stride;
  }
  if constexpr (kRows > 1) {
    AccumulateRows<Vectors, kRows - 1>(part);
  }
}

template <class Vectors>
void Accumulate(const FloatProduct& whole) {
  // A few rows would wait for memory, so they use each block while the next is being fetched.
  const std::int64_t block = whole.rows <= kRowsAhead ? kRowsAhead : whole.inner;
  for (std::int64_t inner = 0; inner < whole.inner; inner += block) {
    FloatProduct part = whole;
    part.left += inner * whole.left_step;
    part.right += inner * whole.right_stride;
    part.inner = whole.inner - inner < block ? whole.inner - inner : block;
    AccumulateRows<Vectors>(part);
  }
}

inline void Widen(const std::uint16_t* narrow, std::int64_t count, float* wide) {
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint32_t bits = std::uint32_t{narrow[i]} << 16;
    wide[i] = Load<float>(&bits);
  }
}

// Computes e^x for x <= 0, as 2^n times a Taylor series of the rest. Far below 0 it gives 0.
template <class Vectors, class Floats>
Floats Exp(Floats x) {
  using Ints = typename Vectors::Ints;
  constexpr float kLowest = -60;
  constexpr float kLog2High = 0.693359375F;  // So short that its multiples are exact.
  constexpr float kLog2Low = -2.12194440e-4F;
  constexpr float kFactorials[] = {720, 120, 24, 6, 2, 1, 1};
  const Ints vanishes = x < kLowest;
  x = Floats(Ints(x) & ~vanishes);
  const Floats n = ((x * 1.44269504F) + kRounder) - kRounder;
  const Floats rest = (x - (n * kLog2High)) - (n * kLog2Low);
  auto series = Splat<Floats>(1 / 5040.0F);
#pragma GCC unroll 7
  for (const float factorial : kFactorials) {
    series = Vectors::Fma(series, rest, Splat<Floats>(1 / factorial));
  }
  const Ints power = (__builtin_convertvector(n, Ints) + 127) << 23;
  return series * Floats(power & ~vanishes);
}

template <class Vectors>
void Softmax(float* scores, std::int64_t count) {
  using Floats = typename Vectors::Floats;
  constexpr int kLanes = sizeof(Floats) / sizeof(float);
  auto peaks = Splat<Floats>(kMasked / 2);  // So hidden keys vanish even if all are hidden.
  for (std::int64_t first = 0; first < count; first += kLanes) {
    const auto some = Load<Floats>(scores + first);
    peaks = some > peaks ? some : peaks;
  }
  float peak = peaks[0];
  for (int lane = 0; lane < kLanes; ++lane) {
    peak = peaks[lane] > peak ? peaks[lane] : peak;
  }
  for (std::int64_t first = 0; first < count; first += kLanes) {
    const auto masses = Exp<Vectors>(Load<Floats>(scores + first) - peak);
    __builtin_memcpy(scores + first, &masses, sizeof masses);
  }
  // With floats, the total's last bit would depend on the lanes that the keys happen to lie in.
  double totals[kPanel] = {};
  for (std::int64_t first = 0; first < count; first += kPanel) {
    for (int lane = 0; lane < kPanel; ++lane) {
      totals[lane] += scores[first + lane];
    }
  }
  double total = 0;
  for (const double part : totals) {
    total += part;
  }
  const float share = total == 0 ? 0 : 1 / static_cast<float>(total);
  for (std::int64_t key = 0; key < count; ++key) {
    scores[key] *= share;
  }
}

}  // namespace
}  // namespace dempt
