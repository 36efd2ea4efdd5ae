/* Vectors of one lane, in plain C99. A mask has all bits set or none in each lane. */
#include "kernels.h"

#ifndef WITH_NEON
#define LANES 1
#define KERNELS edgecnn_portable_kernels

typedef float vf;
typedef int32_t vi;
typedef int8_t vb;

static inline vf f_all(float value) { return value; }
static inline vf f_load(const float *from) { return *from; }
static inline void f_store(float *to, vf v) { *to = v; }
static inline vf f_add(vf a, vf b) { return a + b; }
static inline vf f_sub(vf a, vf b) { return a - b; }
static inline vf f_mul(vf a, vf b) { return a * b; }
static inline vf f_mul_sub(vf a, vf b, vf c) { return a * b - c; } /* rounded twice */
static inline vf f_div(vf a, vf b) { return a / b; }
static inline vf f_min(vf a, vf b) { return MIN(a, b); } /* never given a NaN */
static inline vf f_max(vf a, vf b) { return MAX(a, b); } /* b, if a is NaN */
static inline vi f_truncate(vf v) { return (vi)v; }

static inline vi f_bits(vf v) {
    vi bits;
    memcpy(&bits, &v, sizeof bits);
    return bits;
}

static inline vf f_from_bits(vi bits) {
    vf v;
    memcpy(&v, &bits, sizeof v);
    return v;
}

static inline vi i_all(int32_t value) { return value; }
static inline vi i_lanes(void) { return 0; } /* each lane's own number */
static inline vi i_load(const int32_t *from) { return *from; }
static inline void i_store(int32_t *to, vi v) { *to = v; }
static inline vi i_add(vi a, vi b) { return a + b; }
static inline vi i_sub(vi a, vi b) { return a - b; }
static inline vi i_mul(vi a, vi b) { return a * b; }
static inline vi i_mul_short(vi a, vi b) { return a * b; } /* both from 0 to 32767 */
static inline vi i_min(vi a, vi b) { return MIN(a, b); }
static inline vi i_max(vi a, vi b) { return MAX(a, b); }
static inline vi i_and(vi a, vi b) { return a & b; }
static inline vi i_or(vi a, vi b) { return a | b; }
static inline vi i_xor(vi a, vi b) { return a ^ b; }
static inline vi i_shift(vi v, int bits) { return v < 0 ? ~(~v >> bits) : v >> bits; }
static inline vi i_greater(vi a, vi b) { return -(a > b); }
static inline vi i_equal(vi a, vi b) { return -(a == b); }
static inline vi i_select(vi mask, vi set, vi clear) { return mask ? set : clear; }
static inline vf i_to_float(vi v) { return (vf)v; }

static inline vb b_load(const int8_t *from) { return *from; }
static inline void b_store(int8_t *to, vb v) { *to = v; }
static inline vb b_max(vb a, vb b) { return MAX(a, b); }

/* One bit per lane. */
static inline unsigned mask_bits(vi mask) { return mask != 0; }
static inline int32_t count_bits(unsigned bits) { return (int32_t)bits; }
static inline uint32_t lowest_bit(unsigned bits) { return bits - 1; }

/* Moves the lanes that `bits` names to the front. The others may hold anything. */
static inline vi i_pack(vi v, unsigned bits) {
    (void)bits;
    return v;
}

/* bytes[k] holds from[offset + k], for one offset per lane. May read eight bytes at each. */
static inline void load_bytes(const uint8_t *from, const int32_t *offsets, int count, vi *bytes) {
    UNROLLED
    for (int k = 0; k < count; k++)
        bytes[k] = from[*offsets + k];
}

/* Each lane takes the next 1, 2 or 4 bytes, the lowest first. */
static inline vi load_words(const uint8_t *from, int size) {
    uint32_t word = 0;
    UNROLLED
    for (int k = 0; k < size; k++)
        word |= (uint32_t)from[k] << 8 * k;
    vi v;
    memcpy(&v, &word, sizeof v);
    return v;
}

/* Two pixels per lane, saturated to bytes. Each pixel's fourth byte may get any value. */
static inline void store_pixel_pairs(uint8_t *to, const vi even[3], const vi odd[3]) {
    UNROLLED
    for (int c = 0; c < 3; c++) {
        to[c] = (uint8_t)MIN(MAX(even[c], 0), 255);
        to[4 + c] = (uint8_t)MIN(MAX(odd[c], 0), 255);
    }
}

/* Three values per lane, saturated. It may write as many bytes more as there are lanes. */
static inline void store_triples(int8_t *to, const vi v[3]) {
    UNROLLED
    for (int c = 0; c < 3; c++)
        to[c] = (int8_t)MIN(MAX(v[c], -128), 127);
}

/* x1, y1, x2 and y2 of one box per lane. */
static inline void load_boxes(const edgecnn_box *boxes, const int32_t *indices, vf v[4]) {
    const edgecnn_box *box = boxes + *indices;
    v[0] = box->x1;
    v[1] = box->y1;
    v[2] = box->x2;
    v[3] = box->y2;
}

static inline vf box_areas(const vf v[4]) { return (v[2] - v[0]) * (v[3] - v[1]); }

/* a and b are x1, y1, x2, y2 and an area, which is positive or NaN. */
static inline vi iou_above(const vf a[5], const vf b[5], vf threshold) {
    return -is_iou_above(a, b, threshold);
}

#include "lanes.h"
#endif
