// What each instruction set supplies to `product.cc` and `attention.cc`.
//
// Its file is compiled with that set's flags. So it must use no inline function of the standard
// library, of which the linker might keep that copy for all files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dempt {

constexpr int kPanel = 16;                 // The outputs that are computed together.
constexpr int kQuad = 4;                   // The inputs that lie together for each output.
constexpr int kLine = kPanel * kQuad;      // The bytes of one quad of a whole panel, in int8.
constexpr int kInt8Group = 64;             // The inputs that share a scale beside int8 weights.
constexpr int kInt4Group = 32;             // The inputs, and the int4 weights, that share a scale.
constexpr int kPadding = 64;               // Both sides of a matrix are padded to a multiple.
constexpr int kInt4Zero = 8;               // A nibble is its weight plus this.
constexpr int kTransposedInt4Divisor = 8;  // Brings an int4 weight times its scale into int8.

// A few rows of inputs, and the part of the result that one panel gives for them.
struct Tile {
  const std::uint8_t* weights;
  const std::int8_t* scales;
  const std::byte* inputs;  // From `Kernel::encode`.
  std::int64_t groups;
  std::int64_t rows;
  float* y;
  std::int64_t stride;   // Between the rows of `y`.
  std::int64_t columns;  // Fewer than `kPanel` at the matrix's edge.
  float factor;
};

struct Kernel {
  std::int64_t group;        // The inputs that share a scale.
  std::int64_t group_bytes;  // What they take when they are encoded.
  std::int64_t tile_rows;    // The most rows in a tile.
  // Rounds one tile's rows of `x` to integers.
  void (*encode)(const float* x, std::int64_t rows, std::int64_t width, std::byte* encoded);
  void (*multiply)(const Tile& tile);
};

// Three matrices of floats, each with the distance between its rows.
struct FloatProduct {
  const float* left;  // [rows, inner]
  std::int64_t left_stride;
  const float* right;  // [inner, columns]
  std::int64_t right_stride;
  float* sums;  // [rows, columns]
  std::int64_t sums_stride;
  std::int64_t rows;
  std::int64_t inner;
  std::int64_t columns;
};

struct InstructionSet {
  Kernel int8;          // With inputs of 16 bits.
  Kernel int8_rounded;  // With inputs of 8 bits, if that is faster.
  Kernel int4;          // With inputs of 8 bits.
  // Writes the `kPanel` inputs from `first` on, of one panel, as int8 lines of the transposed
  // matrix. `scales` is null for int8.
  void (*transpose)(const std::uint8_t* weights, const std::int8_t* scales, std::int64_t first,
                    std::uint8_t* lines);
  // Adds `left` times `right` to `sums`.
  void (*accumulate)(const FloatProduct& product);
  // Turns scores into probabilities. `count` is a multiple of `kPanel`.
  void (*softmax)(float* scores, std::int64_t count);
};

extern const InstructionSet kAvx2;
extern const InstructionSet kAvx512Vnni;
extern const InstructionSet kNeonDot;

}  // namespace dempt
