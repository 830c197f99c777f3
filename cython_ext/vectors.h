/* The vector types and the few operations on them that Cython cannot spell.
 * Arithmetic comes from the compiler's vector extensions; all logic lives in the .pxi files. */
#ifndef GOSSIPML_VECTORS_H
#define GOSSIPML_VECTORS_H
#include <stdint.h>
#include <string.h>

#if defined(__AVX512BW__)
#define LANES 16
#define X86(name) _mm512_##name
#define RAW __m512i
#elif defined(__AVX2__)
#define LANES 8
#define X86(name) _mm256_##name
#define RAW __m256i
#else
#define LANES 4
#ifdef __SSE2__
#define X86(name) _mm_##name
#define RAW __m128i
#endif
#endif

#ifdef X86
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define OP static inline __attribute__((always_inline))
#define VECTOR(element, count) \
    element __attribute__((vector_size(count * sizeof(element)), aligned(1), may_alias))
#define EACH(result, count, value) for (int i = 0; i < count; i++) result[i] = value

typedef VECTOR(int32_t, LANES) ints;
typedef VECTOR(float, LANES) floats;
typedef VECTOR(double, LANES / 2) doubles;

OP ints all_ints(int32_t x) { return x - (ints){0}; }
OP floats all_floats(float x) { return x - (floats){0}; }
OP doubles all_doubles(double x) { return x - (doubles){0}; }
/* Left to itself, the compiler fuses a scalar product and sum in some copies of a function and not in others. */
#if defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
OP double add_product(double sum, double a, double b) { return __builtin_fma(a, b, sum); }
#else
OP double add_product(double sum, double a, double b) { return sum + a * b; }
#endif
OP ints equal(ints a, ints b) { return a == b; }
OP floats to_floats(ints a) { return __builtin_convertvector(a, floats); }

#if LANES > 4
OP ints smaller(ints a, ints b) { return (ints)X86(min_epi32)((RAW)a, (RAW)b); }
OP ints larger(ints a, ints b) { return (ints)X86(max_epi32)((RAW)a, (RAW)b); }
#elif defined(__aarch64__)
OP ints smaller(ints a, ints b) { return vminq_s32(a, b); }
OP ints larger(ints a, ints b) { return vmaxq_s32(a, b); }
#else
OP ints smaller(ints a, ints b) { return b ^ ((a ^ b) & (a < b)); }
OP ints larger(ints a, ints b) { return a ^ ((a ^ b) & (a < b)); }
#endif

/* The first `span` int16s (2, 4, 8, or with 16 lanes 16), over and over. */
OP ints repeated(const int16_t *x, int span) {
    typedef VECTOR(int64_t, LANES / 2) longs;
    if (span == 2) { int32_t two; memcpy(&two, x, 4); return all_ints(two); }
    if (span == 4) { int64_t four; memcpy(&four, x, 8); return (ints)(four - (longs){0}); }
#if LANES == 16
    if (span == 16) return (ints)_mm512_broadcast_i32x8(_mm256_loadu_si256((const void *)x));
    return (ints)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)x));
#elif LANES == 8
    return (ints)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)x));
#else
    return *(const ints *)x;
#endif
}

/* Each run of `span` int16s (2, 4 or 8) changes places with its neighbour. Only 16 lanes need it. */
OP ints swapped(ints a, int span) {
#if LANES == 16
    if (span == 8) return (ints)_mm512_shuffle_i32x4((RAW)a, (RAW)a, 0xB1);
    return (ints)(span == 2 ? _mm512_shuffle_epi32((RAW)a, 0xB1) : _mm512_shuffle_epi32((RAW)a, 0x4E));
#else
    __builtin_trap();
#endif
}

/* packed: each run of four lanes of a, then of b, clipped to int16.
 * add_products: a lane of a and of b is two int16s; the lane of sum gains their dot product, and may wrap. */
#ifdef X86
OP ints rounded(floats a) { return (ints)X86(cvtps_epi32)(a); }
OP ints packed(ints a, ints b) { return (ints)X86(packs_epi32)((RAW)a, (RAW)b); }
#ifdef __AVX512VNNI__
OP ints add_products(ints sum, ints a, ints b) { return (ints)_mm512_dpwssd_epi32((RAW)sum, (RAW)a, (RAW)b); }
#else
OP ints add_products(ints sum, ints a, ints b) { return (ints)X86(add_epi32)((RAW)sum, X86(madd_epi16)((RAW)a, (RAW)b)); }
#endif
#elif defined(__aarch64__)
OP ints rounded(floats a) { return vcvtnq_s32_f32(a); }
OP ints packed(ints a, ints b) { return (ints)vcombine_s16(vqmovn_s32(a), vqmovn_s32(b)); }
OP ints add_products(ints sum, ints a, ints b) {
    return vmlal_s16(vmlal_s16(sum, vmovn_s32(a), vmovn_s32(b)), vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
}
#else
#error "gossipml's kernels need x86-64 or 64-bit Arm"
#endif

/* Conversions while loading and storing. Compilers turn the plain loops into scalar code on AVX. */
#if LANES == 16
OP ints ints_from_bytes(const uint8_t *p) { return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p)); }
OP doubles doubles_from_floats(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
OP doubles doubles_from_bytes(const uint8_t *p) { return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p))); }
OP floats narrowed(doubles a, doubles b) { return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1); }
OP void store_shorts(int16_t *p, ints a) { _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16((RAW)a)); }
#elif LANES == 8
OP ints ints_from_bytes(const uint8_t *p) { return (ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p)); }
OP doubles doubles_from_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
OP doubles doubles_from_bytes(const uint8_t *p) { int32_t four; memcpy(&four, p, 4); return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(four))); }
OP floats narrowed(doubles a, doubles b) { return _mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a)); }
OP void store_shorts(int16_t *p, ints a) { _mm_storeu_si128((void *)p, _mm_packs_epi32(_mm256_castsi256_si128((RAW)a), _mm256_extracti128_si256((RAW)a, 1))); }
#else
OP ints ints_from_bytes(const uint8_t *p) { return (ints){p[0], p[1], p[2], p[3]}; }
OP doubles doubles_from_floats(const float *p) { return (doubles){p[0], p[1]}; }
OP doubles doubles_from_bytes(const uint8_t *p) { return (doubles){p[0], p[1]}; }
OP floats narrowed(doubles a, doubles b) { return (floats){a[0], a[1], b[0], b[1]}; }
OP void store_shorts(int16_t *p, ints a) { EACH(p, 4, (int16_t)a[i]); }
#endif

/* Half the lanes of a, then of b: within each run of four lanes, or (`quads`) whole runs of four.
 * Combining evens with odds, first within runs and then by runs, reduces LANES vectors to one. */
#ifdef X86
OP ints evens(ints a, ints b) { return (ints)X86(shuffle_ps)((floats)a, (floats)b, 0x88); }
OP ints odds(ints a, ints b) { return (ints)X86(shuffle_ps)((floats)a, (floats)b, 0xDD); }
#else
OP ints evens(ints a, ints b) { return vuzp1q_s32(a, b); }
OP ints odds(ints a, ints b) { return vuzp2q_s32(a, b); }
#endif
#if LANES == 16
OP ints even_quads(ints a, ints b) { return (ints)_mm512_shuffle_i32x4((RAW)a, (RAW)b, 0x88); }
OP ints odd_quads(ints a, ints b) { return (ints)_mm512_shuffle_i32x4((RAW)a, (RAW)b, 0xDD); }
#elif LANES == 8
OP ints even_quads(ints a, ints b) { return (ints)_mm256_permute2x128_si256((RAW)a, (RAW)b, 0x20); }
OP ints odd_quads(ints a, ints b) { return (ints)_mm256_permute2x128_si256((RAW)a, (RAW)b, 0x31); }
#else
OP ints even_quads(ints a, ints b) { return a; }
OP ints odd_quads(ints a, ints b) { return b; }
#endif
OP ints bits_of(floats a) { return (ints)a; }
OP floats from_bits(ints a) { return (floats)a; }

#endif
