// Puts an instruction set together from the inner loops.
#pragma once

#include "attention_tiles.h"
#include "float_tiles.h"
#include "instruction_set.h"
#include "integer_tiles.h"
#include "rotation.h"

namespace dempt {
namespace {  // Each instruction set's file has its own copy.

template <class Vectors, class Int8, class Int4>
constexpr InstructionSet LoopsOf(const Kernel& int8_rounded) {
  return {Vectors::kPanels,
          FloatKernelOf<Vectors, 32>(),
          FloatKernelOf<Vectors, 16>(),
          KernelOf<Int8, kInt8Group>(),
          int8_rounded,
          KernelOf<Int4, kInt4Group>(),
          TransposeFloats<32>,
          TransposeFloats<16>,
          TransposeIntegers,
          Widen,
          Rotate<typename Vectors::Floats>,
          Accumulate<Vectors>,
          Softmax<Vectors>};
}

}  // namespace
}  // namespace dempt
