/* The inner loops, compiled once per instruction set.
 *
 * Each kernels_*.c defines LANES, the vector types `vf` and `vi` and a few operations on them, and
 * then includes lanes.h. kernels_portable.c, whose vectors have one lane, states what each does.
 */
#ifndef EDGECNN_KERNELS_H
#define EDGECNN_KERNELS_H

#include "nms.h"
#include "resize.h"

#if !defined(EDGECNN_PORTABLE) && defined(__GNUC__)
#if defined(__x86_64__)
#define WITH_AVX2
#elif defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN)
#define WITH_NEON
#endif
#endif

#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__) && (defined(__clang__) || __GNUC__ >= 8)
#define UNROLLED _Pragma("GCC unroll 8")
#define SPECIALISED static inline __attribute__((always_inline))
#else
#define UNROLLED
#define SPECIALISED static inline
#endif

#define RAMP_BITS 20

/* A level's int8 value is (level * gain + offset) >> RAMP_BITS, saturated. */
typedef struct {
    int32_t gain, offset;
} ramp;

typedef struct {
    int32_t lanes;
    void (*nms)(nms_job *job);

    void (*to_grey)(const uint8_t *pixels, int32_t format, int32_t count, uint8_t *grey);
    /* Converts row y from `left`, which is even, to at least `right` and at most 16 pixels more. */
    void (*from_yuv)(const picture *from, int32_t y, int32_t left, int32_t right, uint8_t *to);
    /* Resizes one row of interleaved pixels into planes. */
    void (*resize_across)(const column_taps *taps, const uint8_t *pixels, int32_t *planes);
    /* Blends `count` such rows, of `length` values each. */
    void (*resize_down)(arithmetic kind, const int32_t *const *rows, const int32_t *weights,
                        int32_t count, int32_t length, int32_t *result);
    /* From such a result to the bits of real values, or to int8 values. */
    void (*normalise)(const edgecnn_input *input, int32_t channel, arithmetic kind,
                      const int32_t *levels, int32_t length, int32_t *values);
    /* From three rows of whole levels to interleaved int8 values. `to` has four bytes for each. */
    void (*quantise)(const ramp ramps[3], const int32_t *const levels[3], int32_t length,
                     int8_t *to);

    /* Raises each of best[0..columns) to the largest value in its column. Ignores NaNs. */
    void (*column_max_float)(const float *matrix, size_t rows, size_t columns, float *best);
    void (*column_max_int8)(const int8_t *matrix, size_t rows, size_t columns, int8_t *best);
} kernels;

extern const kernels edgecnn_portable_kernels, edgecnn_avx2_kernels, edgecnn_neon_kernels;

static inline const kernels *best_kernels(void) {
#if defined(WITH_NEON)
    return &edgecnn_neon_kernels;
#elif defined(WITH_AVX2)
    return __builtin_cpu_supports("avx2") ? &edgecnn_avx2_kernels : &edgecnn_portable_kernels;
#else
    return &edgecnn_portable_kernels;
#endif
}

#endif
