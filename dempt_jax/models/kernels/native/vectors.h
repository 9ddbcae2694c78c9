// What all inner loops share. They take an instruction set's `Vectors`, which has:
//   Ints, Floats  the set's vectors; in a product, a lane holds one output
//   Fma           a * b + c, with one rounding
//   LoadFirst     loads fewer floats than a vector has
//   kPanels       the panels in a tile
//   kFloatRows    the most rows of a tile whose float sums fit in the registers
//   kWideVectors  the most vectors of six rows that fit there
#pragma once

#include <cstdint>

#include "instruction_set.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

// Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits.
constexpr float kRounder = 12582912;

template <class T>
T Load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Floats>
Floats Splat(float value) {
  return value - Floats{};  // Unlike adding zero, this costs nothing.
}

// The vectors in one row of a tile.
template <class Vectors>
constexpr int kTileVectors = Vectors::kPanels * kLine / sizeof(typename Vectors::Floats);

// Finds one of those vectors, given a line of the tile's first panel.
template <class Vector>
const std::uint8_t* VectorAt(const std::uint8_t* line, const Tile& tile, std::int64_t vector) {
  const std::int64_t byte = vector * std::int64_t{sizeof(Vector)};
  return line + (byte / kLine * tile.panels.bytes) + (byte % kLine);
}

// Fetches the share of the later weights that is due for one line of each panel.
template <class Vectors>
void Prefetch(const std::uint8_t*& ahead, const Tile& tile) {
  for (int panel = 0; panel < Vectors::kPanels; ++panel) {
    __builtin_prefetch(ahead + (panel * tile.panels.bytes));
  }
  ahead += tile.ahead_step;
}

template <class Floats, int kRows, int kVectors>
[[gnu::always_inline]] inline void Store(Floats (&results)[kRows][kVectors], const Tile& tile) {
#pragma GCC unroll 24
  for (int row = 0; row < kRows; ++row) {
    Floats scaled[kVectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      scaled[vector] = results[row][vector] * tile.factor;
    }
    if (tile.columns * sizeof(float) == sizeof scaled) {  // A known size needs no call.
      __builtin_memcpy(tile.y + (row * tile.stride), scaled, sizeof scaled);
    } else {
      __builtin_memcpy(tile.y + (row * tile.stride), scaled, tile.columns * sizeof(float));
    }
  }
}

}  // namespace
}  // namespace dempt
