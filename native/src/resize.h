/* Resampling filters as taps: for each output pixel, a first source pixel and weights from there.
 */
#ifndef EDGECNN_RESIZE_H
#define EDGECNN_RESIZE_H

#include "picture.h"
#include "placement.h"

#define PILLOW_BITS 22
#define OPENCV_BITS 11

/* Matching a library bit for bit takes its weights, and also its precision and its roundings.
 * FLOATING keeps the bits of floats in the same int32_t arrays. */
typedef enum { PILLOW, OPENCV, FLOATING } arithmetic;

/* Walks along one axis of the part that shows. */
typedef struct {
    int32_t interpolation;
    span along;
    bool vertical;
    int32_t next;    /* among the scaled pixels */
    double position; /* of the next pixel in the source, for EDGECNN_NEAREST */
} sampler;

arithmetic edgecnn_arithmetic(int32_t interpolation);

/* The most taps that a pixel has, rounded up to an even number. */
int32_t edgecnn_max_taps(int32_t interpolation, span along);

sampler edgecnn_sampler(int32_t interpolation, span along, bool vertical);

/* The next pixel's taps. Gives how many source pixels they cover, from *first on; never one beyond
 * the source. Weight k goes to weights[k * step]. The linear filters always write two. */
int32_t edgecnn_next_taps(sampler *s, int32_t *first, int32_t *weights, int32_t step);

/* The taps of every output column. Unused ones weigh 0. */
typedef struct {
    arithmetic kind;
    int32_t channels, count;
    int32_t used;     /* the most that any column has */
    int32_t step;     /* from one source pixel to the next, in bytes */
    int32_t pitch;    /* the columns, rounded up to two of the widest vectors */
    int32_t *offsets; /* of each column's first tap in a row, in bytes */
    int32_t *weights; /* a column's are MAX_LANES apart, from tap_index() on */
} column_taps;

static inline size_t tap_index(int32_t column, int32_t count) {
    const size_t lane = (size_t)column % MAX_LANES;
    return ((size_t)column - lane) * (size_t)count + lane;
}

/* One row of the result for a frame of more than 8 bits, as the bits of floats. `pixels` is where
 * the taps of the `count` rows start. */
void edgecnn_resize_deep(const column_taps *taps, const picture *frame, const uint8_t *pixels,
                         const int32_t *row_weights, int32_t count, int32_t *result);

#endif
