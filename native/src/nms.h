/* What nms.c hands to the search in lanes_nms.h. */
#ifndef EDGECNN_NMS_H
#define EDGECNN_NMS_H

#include "common.h"

#define BOXES_PER_CELL 8

typedef struct {
    int32_t key, value;
} sort_item;

typedef struct {
    sort_item *items, *spare;
    uint32_t (*counts)[256]; /* four histograms */
} sort_memory;

typedef struct {
    const edgecnn_box *boxes;
    const float *scores;
    const int32_t *classes;
    int32_t count;
    float iou_threshold, score_threshold;
    int32_t *kept;
    int32_t capacity, found;

    /* Each array below has room for `count` elements and a vector more. */
    int32_t *open;        /* the boxes neither kept nor suppressed yet, by rising index */
    int32_t *keys;        /* their scores, as integers in the same order */
    int32_t *slots;       /* their places in `blocks` */
    int32_t *order;       /* the box at each of those places */
    int32_t *best;        /* the places that a round decides */
    float *blocks;        /* six values per box, transposed for vectors */
    int32_t *cell_starts; /* one per BOXES_PER_CELL boxes, and three more */
    sort_memory sort;
} nms_job;

static inline bool is_thresholds(double iou, float score) {
    return iou >= 0 && iou <= 1 && !isnan(score);
}

/* An integer that orders as `value` does. Both zeros give 0, and NaNs lie beyond the infinities. */
static inline int32_t float_key(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? -(bits & INT32_MAX) : bits;
}

/* a and b are x1, y1, x2, y2 and an area. The operations and their order are torchvision's. */
static inline bool is_iou_above(const float a[5], const float b[5], float threshold) {
    const float width = MIN(a[2], b[2]) - MAX(a[0], b[0]);
    const float height = MIN(a[3], b[3]) - MAX(a[1], b[1]);
    const float shared = MAX(width, 0) * height;
    return shared / (a[4] + b[4] - shared) > threshold;
}

/* Sorts memory->items by falling key, equals staying in order, and writes their values. */
void edgecnn_radix_sort(const sort_memory *memory, int32_t count, int32_t *values);

#endif
