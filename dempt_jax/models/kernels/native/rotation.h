// Multiplies groups of floats by a Hadamard matrix. `packing.py` says why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "instruction_set.h"
#include "vectors.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

// Replaces lanes that are `kStep` apart by their sum and difference, and so on for larger steps.
template <std::size_t kStep, class Floats, std::size_t... kLane>
Floats RotateLanes(Floats x, std::index_sequence<kLane...> lanes) {
  if constexpr (kStep == sizeof...(kLane)) {
    return x;
  } else {
    const Floats signs = {((kLane & kStep) != 0 ? -1.0F : 1.0F)...};
    const Floats partners = __builtin_shufflevector(x, x, (kLane ^ kStep)...);
    return RotateLanes<2 * kStep>(partners + (x * signs), lanes);
  }
}

// See `InstructionSet::rotate`.
template <class Floats>
void Rotate(float* values, std::int64_t count) {
  constexpr std::int64_t kLanes = sizeof(Floats) / sizeof(float);
  constexpr int kVectors = kInt8Group / kLanes;
  for (float* group = values; group < values + count; group += kInt8Group) {
    Floats vectors[kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      vectors[i] =
          RotateLanes<1>(Load<Floats>(group + (i * kLanes)), std::make_index_sequence<kLanes>());
    }
#pragma GCC unroll 4
    for (int step = 1; step < kVectors; step *= 2) {
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i) {
        if ((i & step) == 0) {
          const Floats first = vectors[i];
          vectors[i] = first + vectors[i + step];
          vectors[i + step] = first - vectors[i + step];
        }
      }
    }
    __builtin_memcpy(group, vectors, sizeof vectors);
  }
}

}  // namespace
}  // namespace dempt
