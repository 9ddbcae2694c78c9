// Arm with the dot product instructions, which multiply signed bytes.
#include <arm_neon.h>

#include <cstdint>

#include "instruction_set.h"
#include "integer_tiles.h"
#include "loops.h"
#include "vectors.h"

namespace dempt {
namespace {

struct Vectors {
  using Ints = int32x4_t;
  using Floats = float32x4_t;
  static constexpr int kPanels = 1;
  static constexpr int kFloatRows = 6;
  static constexpr int kWideVectors = 4;
  static Floats Fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats LoadFirst(const float* from, int count) {
    return Floats{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
  }
  static int8x16_t Prepare(Ints bytes) { return vreinterpretq_s8_s32(bytes); }
  static Ints Widen(const std::int8_t* bytes) {
    const int8x8_t twice = vreinterpret_s8_s32(vdup_n_s32(Load<std::int32_t>(bytes)));
    return vmovl_s16(vget_low_s16(vmovl_s8(twice)));
  }
  static Ints Dot(Ints sums, int8x16_t weights, const ByteQuad& quad) {
    return vdotq_s32(sums, weights, Prepare(vdupq_n_s32(Load<std::int32_t>(&quad))));
  }
};

// Each input is split into two signed bytes, which have sums of their own.
struct Int8 : Vectors {
  static constexpr int kRows = 3;
  static constexpr int kBase = 256;
  static constexpr int kLimit = 127 * kBase;
  static constexpr int kZero = 0;
  struct Quad {
    ByteQuad high, low;
  };
  struct Sums {
    Ints high, low;
  };
  static void Encode(const std::int32_t* values, Quad& quad) {
    for (int i = 0; i < kQuad; ++i) {
      quad.low.values[i] = static_cast<std::int8_t>(values[i]);
      quad.high.values[i] = static_cast<std::int8_t>((values[i] - quad.low.values[i]) / kBase);
    }
  }
  static void Add(Sums& sums, int8x16_t weights, const Quad& quad) {
    sums = {Dot(sums.high, weights, quad.high), Dot(sums.low, weights, quad.low)};
  }
  static Ints Total(const Sums& sums) { return (sums.high * kBase) + sums.low; }
};

template <int kAdded>
struct Bytes : Vectors, ByteInputs {
  static constexpr int kRows = 4;
  static constexpr int kZero = kAdded;
  using Sums = Ints;
  static void Add(Sums& sums, int8x16_t weights, const Quad& quad) {
    sums = Dot(sums, weights, quad);
  }
  static Ints Total(Sums sums) { return sums; }
};

}  // namespace

constexpr InstructionSet kNeonDot =
    LoopsOf<Vectors, Int8, Bytes<kInt4Zero>>(KernelOf<Bytes<0>, kInt8Group>());

}  // namespace dempt
