// x86 with AVX2 and FMA.
#include <immintrin.h>

#include <cstdint>

#include "avx2_bytes.h"
#include "instruction_set.h"
#include "integer_tiles.h"
#include "loops.h"
#include "vectors.h"

namespace dempt {
namespace {

struct Vectors {
  using Ints = std::int32_t __attribute__((vector_size(32)));
  using Shorts = std::int16_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));
  static constexpr int kPanels = 1;
  static constexpr int kFloatRows = 6;
  static constexpr int kWideVectors = 2;
  static Floats Fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats LoadFirst(const float* from, int count) {
    return _mm256_maskload_ps(from, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
  }
  static Ints Widen(const std::int8_t* bytes) {
    return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(bytes)));
  }
};

struct Int8 : Vectors, PairInputs {
  static constexpr int kRows = 4;
  using Sums = Ints;
  struct Weights {
    __m256i even, odd;
  };
  static Weights Prepare(Ints bytes) {
    return {_mm256_srai_epi16(_mm256_slli_epi16(__m256i(bytes), 8), 8),
            _mm256_srai_epi16(__m256i(bytes), 8)};
  }
  static void Add(Sums& sums, const Weights& weights, const Quad& quad) {
    sums = InRegister(sums + Ints(_mm256_madd_epi16(weights.even, Broadcast(quad.even))));
    sums = InRegister(sums + Ints(_mm256_madd_epi16(weights.odd, Broadcast(quad.odd))));
  }
  static Ints Total(Sums sums) { return sums; }
};

// A group's sums fit in 16 bits: each is at most 16 * 15 * 127.
struct Int4 : Vectors, ByteInputs {
  static constexpr int kRows = 4;
  static constexpr int kZero = kInt4Zero;
  using Sums = Shorts;
  static __m256i Prepare(Ints nibbles) { return __m256i(nibbles); }
  static void Add(Sums& sums, __m256i weights, const Quad& quad) {
    sums = InRegister(sums + Shorts(_mm256_maddubs_epi16(weights, Broadcast(&quad))));
  }
  static Ints Total(Sums sums) {
    return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
  }
};

}  // namespace

constexpr InstructionSet kAvx2 = LoopsOf<Vectors, Int8, Int4>(kByteKernel);

}  // namespace dempt
