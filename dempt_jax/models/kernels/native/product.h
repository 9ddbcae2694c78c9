// Products with frozen matrices. `packing.py` describes their layout.
#pragma once

#include <cstdint>
#include <string_view>

#include "instruction_set.h"
#include "parallel.h"

namespace dempt {

inline std::int64_t DivideUp(std::int64_t count, std::int64_t size) {
  return (count + size - 1) / size;
}
inline std::int64_t Padded(std::int64_t count) { return DivideUp(count, kPadding) * kPadding; }

// Returns the instruction set with this name, or null if this CPU or this build lacks it.
const InstructionSet* FindInstructionSet(std::string_view name);

// One layer's packed matrix. The sizes are those before padding.
struct Matrix {
  const std::uint8_t* weights;
  const std::int8_t* scales;  // Only for int4.
  std::int64_t bits;          // Of a weight: 32 or 16 for a float, and 8 or 4 for an integer.
  std::int64_t inputs;
  std::int64_t outputs;
};

struct Product {
  const float* x;  // [rows, inputs], or [rows, outputs] if `transposed`
  float* y;        // [rows, outputs], or [rows, Padded(inputs)]
  std::int64_t rows;
  Matrix matrix;
  bool transposed;
  bool rounds_inputs;  // Whether 8 bits of each input are enough for an int8 matrix.
};

// Fills `product.y`. A row's result depends neither on the other rows nor on the threads.
// Rows of zeros, which padding and its gradients are, cost no multiplications.
void Multiply(const InstructionSet& set, const Product& product, const Threads& threads);

}  // namespace dempt
