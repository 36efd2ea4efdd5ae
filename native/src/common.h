/* Included first by every source file. */
#ifndef EDGECNN_COMMON_H
#define EDGECNN_COMMON_H

/* A fused multiply-add rounds once where the references round twice. Saying so here, and not only
 * in CMakeLists.txt, covers those who drop the sources into a build of their own. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
/* With Helium, binutils 2.40 refuses the conditional conversion `vcvtne`. Branches avoid it. */
#ifdef __ARM_FEATURE_MVE
#pragma GCC optimize("no-if-conversion", "no-if-conversion2")
#endif
#else
#pragma STDC FP_CONTRACT OFF
#endif
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "edgecnn needs IEEE 754 arithmetic: compile it with -fno-fast-math"
#endif

#include <float.h>
#include <math.h> /* for its macros only: nothing links to libm */
#include <stdbool.h>
#include <string.h>

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#include "edgecnn.h"
#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#define MAX_SIDE 65535
#define MAX_COUNT (1 << 24)
#define MAX_LANES 8
#define ALIGNMENT 32

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* A NaN becomes `low`. */
static inline float clamp(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

static inline bool is_side(int32_t pixels) { return pixels >= 1 && pixels <= MAX_SIDE; }

/* Under this limit no value overflows, nor a product of two, so integers rank as their floats do.
 */
static inline bool is_quantisation(float scale, int32_t zero_point) {
    return scale > 0 && scale <= 0x1p32f && zero_point >= -128 && zero_point <= 127;
}

static inline bool is_classifier(int32_t head) {
    return head == EDGECNN_SCORES || head == EDGECNN_LOGITS ||
           (head >= EDGECNN_ONE_SCORE && head <= EDGECNN_LABEL_LOGITS);
}

static inline size_t element_size(int32_t type) {
    return type == EDGECNN_INT8 || type == EDGECNN_UINT8 ? 1 : sizeof(float);
}

/* Hands out pieces of the caller's scratch. Without memory it only counts, so that the code which
 * lays out the pieces is also the code which sizes them. */
typedef struct {
    uint8_t *memory;
    uint64_t used;
} arena;

static inline arena arena_in(void *scratch) {
    arena a = {scratch, 0};
    if (scratch)
        a.memory += (0 - (uintptr_t)scratch) % ALIGNMENT;
    return a;
}

static inline void *arena_take(arena *a, uint64_t count, size_t size) {
    void *piece = a->memory ? a->memory + a->used : NULL;
    a->used += (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return piece;
}

/* 0 if this machine could not address it. */
static inline size_t arena_size(const arena *a) {
    uint64_t size = a->used + ALIGNMENT;
    return size == (size_t)size ? (size_t)size : 0;
}

#endif
