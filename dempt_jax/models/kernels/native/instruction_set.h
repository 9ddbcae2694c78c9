// What each instruction set supplies to the products and to attention.
//
// Its file is compiled with that set's flags. So it must use no inline function of the standard
// library, of which the linker might keep that copy for all files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dempt {

constexpr int kPanel = 16;                 // The outputs that are computed together.
constexpr int kQuad = 4;                   // The bytes that lie together for each output.
constexpr int kLine = kPanel * kQuad;      // The bytes of one quad of a whole panel.
constexpr int kFloatGroup = 16;            // The inputs that are laid out together as floats.
constexpr int kInt8Group = 64;             // The inputs that share a scale beside int8 weights.
constexpr int kInt4Group = 32;             // The inputs, and the int4 weights, that share a scale.
constexpr int kPadding = 64;               // Both sides of a matrix are padded to a multiple.
constexpr int kInt4Zero = 8;               // A nibble is its weight plus this.
constexpr int kTransposedInt4Divisor = 8;  // Brings an int4 weight times its scale into int8.

// A hidden key's score starts so low that adding to it changes nothing.
constexpr float kMasked = -1e30F;

// Neighbouring panels of a matrix.
struct Panels {
  const std::uint8_t* weights;
  const std::int8_t* scales;  // Null but for int4.
  std::int64_t bytes;         // From one panel's weights to the next one's.
};

// A few rows of inputs, and the part of the result that a few panels give for them.
struct Tile {
  Panels panels;
  // The weights to fetch meanwhile: from `ahead` on, so many bytes for each line that is read.
  const std::uint8_t* ahead;
  std::int64_t ahead_step;
  const std::byte* inputs;  // From `Kernel::encode`.
  std::int64_t groups;
  std::int64_t rows;
  float* y;
  std::int64_t stride;   // Between the rows of `y`.
  std::int64_t columns;  // Fewer than the panels have at the matrix's edge.
  float factor;
};

struct Kernel {
  std::int64_t group;        // The inputs that are encoded together.
  std::int64_t group_bytes;  // What they take when they are encoded.
  std::int64_t tile_rows;    // The most rows in a tile.
  // Lays out one tile's rows of `x`, and rounds them to integers if the weights are.
  void (*encode)(const float* x, std::int64_t rows, std::int64_t width, std::byte* encoded);
  void (*multiply)(const Tile& tile);
  // Whether inputs that are all large keep fewer than 8 bits. A row with an outlier then takes 16.
  bool is_coarse = false;
};

// Writes the `kPanel` inputs from `first` on, of one panel, as lines of the transposed matrix.
using Transposer = void (*)(const std::uint8_t* weights, const std::int8_t* scales,
                            std::int64_t first, std::uint8_t* lines);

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
  std::int64_t left_step = 1;  // Between the columns of `left`, which may be transposed.
};

struct InstructionSet {
  std::int64_t tile_panels;  // The panels in a tile, which divide `kPadding`.
  Kernel float32;
  Kernel bfloat16;      // It widens the weights, and computes as `float32` does.
  Kernel int8;          // With inputs of 16 bits.
  Kernel int8_rounded;  // With inputs of 8 bits, if that is faster.
  Kernel int4;          // With inputs of 8 bits.
  // The first two give float32, and the last gives int8.
  Transposer transpose_float32;
  Transposer transpose_bfloat16;
  Transposer transpose_integers;
  // Turns bfloat16 into float32.
  void (*widen)(const std::uint16_t* narrow, std::int64_t count, float* wide);
  // Multiplies each `kInt8Group` of the values by the Hadamard matrix.
  void (*rotate)(float* values, std::int64_t count);
  // Adds `left` times `right` to `sums`, one term after another.
  void (*accumulate)(const FloatProduct& product);
  // Turns scores into probabilities. `count` is a multiple of `kPanel`.
  void (*softmax)(float* scores, std::int64_t count);
};

extern const InstructionSet kAvx2;
extern const InstructionSet kAvx512Vnni;
extern const InstructionSet kNeonDot;

}  // namespace dempt
