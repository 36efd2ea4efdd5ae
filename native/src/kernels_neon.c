/* The operations of kernels_portable.c on four lanes, for AArch64 and ARMv7.
 *
 * ARMv7's NEON cannot divide, and takes subnormal numbers for zero. Where either would change a
 * result, it works lane by lane on the scalar unit.
 */
#include "kernels.h"

#ifdef WITH_NEON
#include <arm_neon.h>

#define LANES 4
#define KERNELS edgecnn_neon_kernels

typedef float32x4_t vf;
typedef int32x4_t vi;
typedef int8x16_t vb;

static inline vf f_all(float value) { return vdupq_n_f32(value); }
static inline vf f_load(const float *from) { return vld1q_f32(from); }
static inline void f_store(float *to, vf v) { vst1q_f32(to, v); }
static inline vf f_add(vf a, vf b) { return vaddq_f32(a, b); }
static inline vf f_sub(vf a, vf b) { return vsubq_f32(a, b); }
static inline vf f_mul(vf a, vf b) { return vmulq_f32(a, b); }
static inline vf f_min(vf a, vf b) { return vminq_f32(a, b); }
static inline vf f_max(vf a, vf b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
static inline vi f_truncate(vf v) { return vcvtq_s32_f32(v); }
static inline vi f_bits(vf v) { return vreinterpretq_s32_f32(v); }
static inline vf f_from_bits(vi bits) { return vreinterpretq_f32_s32(bits); }

static inline vi i_all(int32_t value) { return vdupq_n_s32(value); }
static inline vi i_lanes(void) { return (vi){0, 1, 2, 3}; }
static inline vi i_load(const int32_t *from) { return vld1q_s32(from); }
static inline void i_store(int32_t *to, vi v) { vst1q_s32(to, v); }
static inline vi i_add(vi a, vi b) { return vaddq_s32(a, b); }
static inline vi i_sub(vi a, vi b) { return vsubq_s32(a, b); }
static inline vi i_mul(vi a, vi b) { return vmulq_s32(a, b); }
static inline vi i_mul_short(vi a, vi b) { return vmulq_s32(a, b); }
static inline vi i_min(vi a, vi b) { return vminq_s32(a, b); }
static inline vi i_max(vi a, vi b) { return vmaxq_s32(a, b); }
static inline vi i_and(vi a, vi b) { return vandq_s32(a, b); }
static inline vi i_or(vi a, vi b) { return vorrq_s32(a, b); }
static inline vi i_xor(vi a, vi b) { return veorq_s32(a, b); }
static inline vi i_shift(vi v, int bits) { return v >> bits; }
static inline vi i_greater(vi a, vi b) { return vreinterpretq_s32_u32(vcgtq_s32(a, b)); }
static inline vi i_equal(vi a, vi b) { return vreinterpretq_s32_u32(vceqq_s32(a, b)); }
static inline vi i_select(vi mask, vi set, vi clear) {
    return vbslq_s32(vreinterpretq_u32_s32(mask), set, clear);
}
static inline vf i_to_float(vi v) { return vcvtq_f32_s32(v); }

static inline vb b_load(const int8_t *from) { return vld1q_s8(from); }
static inline void b_store(int8_t *to, vb v) { vst1q_s8(to, v); }
static inline vb b_max(vb a, vb b) { return vmaxq_s8(a, b); }

static inline unsigned mask_bits(vi mask) {
    const vi bits = vandq_s32(mask, (vi){1, 2, 4, 8});
    const int32x2_t pairs = vpadd_s32(vget_low_s32(bits), vget_high_s32(bits));
    return (unsigned)vget_lane_s32(vpadd_s32(pairs, pairs), 0);
}
static inline int32_t count_bits(unsigned bits) { return "\0\1\1\2\1\2\2\3\1\2\2\3\2\3\3\4"[bits]; }
static inline uint32_t lowest_bit(unsigned bits) { return (uint32_t)__builtin_ctz(bits); }

#define LANE(n) (0x03020100 + (n) * 0x04040404)
#define PACK(a, b, c) {LANE(a), LANE(b), LANE(c), LANE(3)}
static const int32_t packings[16][4] = {PACK(0, 0, 0), PACK(0, 0, 0), PACK(1, 0, 0), PACK(0, 1, 0),
                                        PACK(2, 0, 0), PACK(0, 2, 0), PACK(1, 2, 0), PACK(0, 1, 2),
                                        PACK(3, 0, 0), PACK(0, 3, 0), PACK(1, 3, 0), PACK(0, 1, 3),
                                        PACK(2, 3, 0), PACK(0, 2, 3), PACK(1, 2, 3), PACK(0, 1, 2)};

static inline vi i_pack(vi v, unsigned bits) {
    const vb bytes = vreinterpretq_s8_s32(v), order = vreinterpretq_s8_s32(i_load(packings[bits]));
    const int8x8x2_t table = {{vget_low_s8(bytes), vget_high_s8(bytes)}};
    return vreinterpretq_s32_s8(
        vcombine_s8(vtbl2_s8(table, vget_low_s8(order)), vtbl2_s8(table, vget_high_s8(order))));
}

static inline void load_bytes(const uint8_t *from, const int32_t *offsets, int count, vi *bytes) {
    const uint8x16_t a = vcombine_u8(vld1_u8(from + offsets[0]), vld1_u8(from + offsets[1]));
    const uint8x16_t b = vcombine_u8(vld1_u8(from + offsets[2]), vld1_u8(from + offsets[3]));
    const int32x4x2_t halves = vuzpq_s32(vreinterpretq_s32_u8(a), vreinterpretq_s32_u8(b));
    UNROLLED
    for (int k = 0; k < count; k++)
        bytes[k] = i_and(i_shift(halves.val[k / 4], 8 * (k % 4)), i_all(255));
}

static inline vi load_words(const uint8_t *from, int size) {
    if (size == 4)
        return vreinterpretq_s32_u8(vld1q_u8(from));
    if (size == 2)
        return vreinterpretq_s32_u32(vmovl_u16(vreinterpret_u16_u8(vld1_u8(from))));
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    const uint16x8_t wide = vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes)));
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(wide)));
}

static inline uint8x8_t in_turns(vi even, vi odd) {
    return vqmovun_s16(vreinterpretq_s16_s32(vsliq_n_s32(even, odd, 16)));
}

static inline void store_pixel_pairs(uint8_t *to, const vi even[3], const vi odd[3]) {
    const uint8x8x4_t pixels = {{in_turns(even[0], odd[0]), in_turns(even[1], odd[1]),
                                 in_turns(even[2], odd[2]), vdup_n_u8(0)}};
    vst4_u8(to, pixels);
}

static inline void store_triples(int8_t *to, const vi v[3]) {
    const int8x8x2_t planes = {{vqmovn_s16(vcombine_s16(vqmovn_s32(v[0]), vqmovn_s32(v[1]))),
                                vqmovn_s16(vcombine_s16(vqmovn_s32(v[2]), vdup_n_s16(0)))}};
    vst1_s8(to, vtbl2_s8(planes, (int8x8_t){0, 4, 8, 1, 5, 9, 2, 6}));
    vst1_s8(to + 8, vtbl2_s8(planes, (int8x8_t){10, 3, 7, 11}));
}

static inline void load_boxes(const edgecnn_box *boxes, const int32_t *indices, vf v[4]) {
    const float32x4x2_t ac = vzipq_f32(f_load((const float *)(boxes + indices[0])),
                                       f_load((const float *)(boxes + indices[2])));
    const float32x4x2_t bd = vzipq_f32(f_load((const float *)(boxes + indices[1])),
                                       f_load((const float *)(boxes + indices[3])));
    const float32x4x2_t low = vzipq_f32(ac.val[0], bd.val[0]);
    const float32x4x2_t high = vzipq_f32(ac.val[1], bd.val[1]);
    v[0] = low.val[0];
    v[1] = low.val[1];
    v[2] = high.val[0];
    v[3] = high.val[1];
}

#ifdef __aarch64__

static inline vf f_mul_sub(vf a, vf b, vf c) { return f_sub(f_mul(a, b), c); }
static inline vf f_div(vf a, vf b) { return vdivq_f32(a, b); }
static inline vf box_areas(const vf v[4]) { return f_mul(f_sub(v[2], v[0]), f_sub(v[3], v[1])); }

static inline vi iou_above(const vf a[5], const vf b[5], vf threshold) {
    const vf width = f_sub(vminq_f32(a[2], b[2]), vmaxq_f32(a[0], b[0]));
    const vf height = f_sub(vminq_f32(a[3], b[3]), vmaxq_f32(a[1], b[1]));
    const vf shared = f_mul(vmaxq_f32(width, f_all(0)), height);
    const vf iou = f_div(shared, f_sub(f_add(a[4], b[4]), shared));
    return vreinterpretq_s32_u32(vcgtq_f32(iou, threshold));
}

#else

static inline vf f_mul_sub(vf a, vf b, vf c) {
    return (vf){a[0] * b[0] - c[0], a[1] * b[1] - c[1], a[2] * b[2] - c[2], a[3] * b[3] - c[3]};
}

static inline vf f_div(vf a, vf b) {
    return (vf){a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]};
}

static inline vf box_areas(const vf v[4]) {
    float areas[LANES];
    for (int j = 0; j < LANES; j++)
        areas[j] = (v[2][j] - v[0][j]) * (v[3][j] - v[1][j]);
    return f_load(areas);
}

/* Rules out most lanes with a generous estimate, and decides the rest exactly. */
SPECIALISED vi iou_above(const vf a[5], const vf b[5], vf threshold) {
    const vf tiny = f_all(0x1p-120f);
    const vf width = f_add(f_sub(vminq_f32(a[2], b[2]), vmaxq_f32(a[0], b[0])), tiny);
    const vf height = f_add(f_sub(vminq_f32(a[3], b[3]), vmaxq_f32(a[1], b[1])), tiny);
    const vf shared = f_add(f_mul(width, height), tiny);
    const vf needed = f_mul(f_sub(f_add(a[4], b[4]), shared), f_mul(threshold, f_all(0.999f)));
    const uint32x4_t touching = vcgtq_f32(vminq_f32(width, height), f_all(0));
    unsigned maybe =
        mask_bits(vreinterpretq_s32_u32(vandq_u32(touching, vcgeq_f32(shared, needed))));
    if (!maybe)
        return i_all(0);

    int32_t above[LANES] = {0};
    for (; maybe; maybe &= maybe - 1) {
        const uint32_t j = lowest_bit(maybe);
        const float one[5] = {a[0][j], a[1][j], a[2][j], a[3][j], a[4][j]};
        const float other[5] = {b[0][j], b[1][j], b[2][j], b[3][j], b[4][j]};
        above[j] = -is_iou_above(one, other, threshold[0]);
    }
    return i_load(above);
}

#endif

#include "lanes.h"
#endif
