// x86 with AVX-512 and its VNNI instructions, which multiply and add in one step.
#include <immintrin.h>

#include <cstdint>

#include "instruction_set.h"
#include "integer_tiles.h"
#include "loops.h"
#include "vectors.h"

namespace dempt {
namespace {

struct Vectors {
  using Ints = std::int32_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));
  using Sums = Ints;
  static constexpr int kRows = 12;
  static constexpr int kPanels = 2;
  static constexpr int kFloatRows = 12;
  static constexpr int kWideVectors = 4;
  static Floats Fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats LoadFirst(const float* from, int count) {
    return _mm512_maskz_loadu_ps((1U << count) - 1, from);
  }
  static __m512i Broadcast(const void* four) { return _mm512_set1_epi32(Load<std::int32_t>(four)); }
  static Ints Widen(const std::int8_t* bytes) {
    constexpr __mmask16 kAll = 0xffff;  // GCC 12 warns falsely about the form without a mask.
    return Ints(_mm512_maskz_cvtepi8_epi32(kAll, Load<__m128i>(bytes)));
  }
  static Ints Total(Sums sums) { return sums; }
};

struct Int8 : Vectors, PairInputs {
  struct Weights {
    __m512i even, odd;
  };
  static Weights Prepare(Ints bytes) {
    return {_mm512_srai_epi16(_mm512_slli_epi16(__m512i(bytes), 8), 8),
            _mm512_srai_epi16(__m512i(bytes), 8)};
  }
  static void Add(Sums& sums, const Weights& weights, const Quad& quad) {
    const __m512i half = _mm512_dpwssd_epi32(__m512i(sums), weights.even, Broadcast(quad.even));
    sums = Ints(_mm512_dpwssd_epi32(half, weights.odd, Broadcast(quad.odd)));
  }
};

// VNNI multiplies unsigned bytes, here the weights, by signed ones.
struct Bytes : Vectors, ByteInputs {
  static void Add(Sums& sums, Ints weights, const Quad& quad) {
    sums = Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(weights), Broadcast(&quad)));
  }
};

struct Int8Rounded : Bytes {
  static constexpr int kZero = 128;
  static Ints Prepare(Ints bytes) { return bytes ^ Ints(_mm512_set1_epi8(-kZero)); }
};

struct Int4 : Bytes {
  static constexpr int kZero = kInt4Zero;
  static Ints Prepare(Ints nibbles) { return nibbles; }
};

}  // namespace

constexpr InstructionSet kAvx512Vnni =
    LoopsOf<Vectors, Int8, Int4>(KernelOf<Int8Rounded, kInt8Group>());

}  // namespace dempt
