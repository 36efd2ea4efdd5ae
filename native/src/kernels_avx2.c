/* The operations of kernels_portable.c on eight lanes. Only called where the CPU has AVX2. */
#include "kernels.h"

#ifdef WITH_AVX2
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#define LANES 8
#define KERNELS edgecnn_avx2_kernels

typedef __m256 vf;
typedef __m256i vi;
typedef __m256i vb;

static inline vf f_all(float value) { return _mm256_set1_ps(value); }
static inline vf f_load(const float *from) { return _mm256_loadu_ps(from); }
static inline void f_store(float *to, vf v) { _mm256_storeu_ps(to, v); }
static inline vf f_add(vf a, vf b) { return _mm256_add_ps(a, b); }
static inline vf f_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
static inline vf f_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
static inline vf f_mul_sub(vf a, vf b, vf c) { return f_sub(f_mul(a, b), c); }
static inline vf f_div(vf a, vf b) { return _mm256_div_ps(a, b); }
static inline vf f_min(vf a, vf b) { return _mm256_min_ps(a, b); }
static inline vf f_max(vf a, vf b) { return _mm256_max_ps(a, b); }
static inline vi f_truncate(vf v) { return _mm256_cvttps_epi32(v); }
static inline vi f_bits(vf v) { return _mm256_castps_si256(v); }
static inline vf f_from_bits(vi bits) { return _mm256_castsi256_ps(bits); }

static inline vi i_all(int32_t value) { return _mm256_set1_epi32(value); }
static inline vi i_lanes(void) { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }
static inline vi i_load(const void *from) { return _mm256_loadu_si256(from); }
static inline void i_store(void *to, vi v) { _mm256_storeu_si256(to, v); }
static inline vi i_add(vi a, vi b) { return _mm256_add_epi32(a, b); }
static inline vi i_sub(vi a, vi b) { return _mm256_sub_epi32(a, b); }
static inline vi i_mul(vi a, vi b) { return _mm256_mullo_epi32(a, b); }
static inline vi i_mul_short(vi a, vi b) { return _mm256_madd_epi16(a, b); }
static inline vi i_min(vi a, vi b) { return _mm256_min_epi32(a, b); }
static inline vi i_max(vi a, vi b) { return _mm256_max_epi32(a, b); }
static inline vi i_and(vi a, vi b) { return _mm256_and_si256(a, b); }
static inline vi i_or(vi a, vi b) { return _mm256_or_si256(a, b); }
static inline vi i_xor(vi a, vi b) { return _mm256_xor_si256(a, b); }
static inline vi i_shift(vi v, int bits) { return _mm256_srai_epi32(v, bits); }
static inline vi i_greater(vi a, vi b) { return _mm256_cmpgt_epi32(a, b); }
static inline vi i_equal(vi a, vi b) { return _mm256_cmpeq_epi32(a, b); }
static inline vi i_select(vi mask, vi set, vi clear) {
    return _mm256_blendv_epi8(clear, set, mask);
}
static inline vf i_to_float(vi v) { return _mm256_cvtepi32_ps(v); }

static inline vb b_load(const int8_t *from) { return i_load(from); }
static inline void b_store(int8_t *to, vb v) { i_store(to, v); }
static inline vb b_max(vb a, vb b) { return _mm256_max_epi8(a, b); }

static inline unsigned mask_bits(vi mask) {
    return (unsigned)_mm256_movemask_ps(f_from_bits(mask));
}
static inline int32_t count_bits(unsigned bits) { return __builtin_popcount(bits); }
static inline uint32_t lowest_bit(unsigned bits) { return (uint32_t)__builtin_ctz(bits); }

/* For each set of lanes, their numbers as nibbles, lowest first. */
#define PUSH(list, bits, lane) ((bits) >> (lane) & 1 ? (list) << 4 | (lane) : (list))
#define HALF(bits, top)                                                                            \
    PUSH(PUSH(PUSH(PUSH(0u, bits, top), bits, top - 1), bits, top - 2), bits, top - 3)
#define LOW_COUNT(bits) (((bits) & 1) + ((bits) >> 1 & 1) + ((bits) >> 2 & 1) + ((bits) >> 3 & 1))
#define PACK1(bits) (HALF(bits, 7) << 4 * LOW_COUNT(bits) | HALF(bits, 3))
#define PACK4(bits) PACK1(bits), PACK1(bits + 1), PACK1(bits + 2), PACK1(bits + 3)
#define PACK16(bits) PACK4(bits), PACK4(bits + 4), PACK4(bits + 8), PACK4(bits + 12)
#define PACK64(bits) PACK16(bits), PACK16(bits + 16), PACK16(bits + 32), PACK16(bits + 48)
static const uint32_t packings[256] = {PACK64(0), PACK64(64), PACK64(128), PACK64(192)};

static inline vi i_pack(vi v, unsigned bits) {
    const vi shifts = _mm256_slli_epi32(i_lanes(), 2);
    const vi lanes = _mm256_srlv_epi32(i_all((int32_t)packings[bits]), shifts);
    return _mm256_permutevar8x32_epi32(v, lanes);
}

static inline vi repeat_eight_bytes(const uint8_t *from) {
    int64_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return _mm256_set1_epi64x(bytes);
}

/* Broadcasts and blends are faster than the gather instruction on most CPUs. */
static inline vf gather_octets(const uint8_t *from, const int32_t *at) {
    const vi low = _mm256_blend_epi32(repeat_eight_bytes(from + at[0]),
                                      repeat_eight_bytes(from + at[1]), 0x0c);
    const vi high = _mm256_blend_epi32(repeat_eight_bytes(from + at[4]),
                                       repeat_eight_bytes(from + at[5]), 0xc0);
    return f_from_bits(_mm256_blend_epi32(low, high, 0xf0));
}

static inline void load_bytes(const uint8_t *from, const int32_t *offsets, int count, vi *bytes) {
    const vf a = gather_octets(from, offsets), b = gather_octets(from, offsets + 2);
    const vi halves[2] = {f_bits(_mm256_shuffle_ps(a, b, 0x88)),
                          f_bits(_mm256_shuffle_ps(a, b, 0xdd))};
    const vi lowest = i_or(_mm256_setr_epi32(0, 4, 8, 12, 0, 4, 8, 12), i_all(-256));
    UNROLLED
    for (int k = 0; k < count; k++)
        bytes[k] = _mm256_shuffle_epi8(halves[k / 4], i_add(lowest, i_all(k % 4)));
}

static inline vi load_words(const uint8_t *from, int size) {
    const void *at = from;
    return size == 1   ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(at))
           : size == 2 ? _mm256_cvtepu16_epi32(_mm_loadu_si128(at))
                       : i_load(at);
}

static inline vi in_both_halves(__m128i half) { return _mm256_broadcastsi128_si256(half); }

static inline vi as_pixels(const vi v[3]) {
    const vi planes =
        _mm256_packus_epi16(_mm256_packs_epi32(v[0], v[1]), _mm256_packs_epi32(v[2], v[2]));
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm256_shuffle_epi8(planes, in_both_halves(order));
}

static inline void store_pixel_pairs(uint8_t *to, const vi even[3], const vi odd[3]) {
    const vi a = as_pixels(even), b = as_pixels(odd);
    const vi low = _mm256_unpacklo_epi32(a, b), high = _mm256_unpackhi_epi32(a, b);
    i_store(to, _mm256_permute2x128_si256(low, high, 0x20));
    i_store(to + 32, _mm256_permute2x128_si256(low, high, 0x31));
}

static inline void store_triples(int8_t *to, const vi v[3]) {
    const vi planes =
        _mm256_packs_epi16(_mm256_packs_epi32(v[0], v[1]), _mm256_packs_epi32(v[2], v[2]));
    const __m128i order = _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0);
    const vi halves = _mm256_shuffle_epi8(planes, in_both_halves(order));
    i_store(to, _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0)));
}

static inline vf load_two_boxes(const edgecnn_box *low, const edgecnn_box *high) {
    const vf v = _mm256_castps128_ps256(_mm_loadu_ps((const float *)low));
    return _mm256_insertf128_ps(v, _mm_loadu_ps((const float *)high), 1);
}

static inline void load_boxes(const edgecnn_box *boxes, const int32_t *indices, vf v[4]) {
    const vf a = load_two_boxes(boxes + indices[0], boxes + indices[4]);
    const vf b = load_two_boxes(boxes + indices[1], boxes + indices[5]);
    const vf c = load_two_boxes(boxes + indices[2], boxes + indices[6]);
    const vf d = load_two_boxes(boxes + indices[3], boxes + indices[7]);
    const vf low_ab = _mm256_unpacklo_ps(a, b), high_ab = _mm256_unpackhi_ps(a, b);
    const vf low_cd = _mm256_unpacklo_ps(c, d), high_cd = _mm256_unpackhi_ps(c, d);
    v[0] = _mm256_shuffle_ps(low_ab, low_cd, 0x44);
    v[1] = _mm256_shuffle_ps(low_ab, low_cd, 0xee);
    v[2] = _mm256_shuffle_ps(high_ab, high_cd, 0x44);
    v[3] = _mm256_shuffle_ps(high_ab, high_cd, 0xee);
}

static inline vf box_areas(const vf v[4]) { return f_mul(f_sub(v[2], v[0]), f_sub(v[3], v[1])); }

static inline vi iou_above(const vf a[5], const vf b[5], vf threshold) {
    const vf width = f_sub(f_min(a[2], b[2]), f_max(a[0], b[0]));
    const vf height = f_sub(f_min(a[3], b[3]), f_max(a[1], b[1]));
    /* A negative height makes the ratio negative, so it needs no clamp of its own. */
    const vf shared = f_mul(f_max(width, f_all(0)), height);
    const vf iou = f_div(shared, f_sub(f_add(a[4], b[4]), shared));
    return f_bits(_mm256_cmp_ps(iou, threshold, _CMP_GT_OQ));
}

#include "lanes.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
