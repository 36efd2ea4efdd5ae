/* What detect.c asks of a detector's head. Each head_*.c defines one such record. */
#ifndef EDGECNN_HEAD_H
#define EDGECNN_HEAD_H

#include "output.h"

/* Each constant of edgecnn.h that edgecnn_detect takes, and its record. */
#define DETECTOR_HEADS(X)                                                                          \
    X(EDGECNN_YOLOV1, edgecnn_yolov1_head)                                                         \
    X(EDGECNN_YOLOV1_DARKNET, edgecnn_yolov1_head)                                                 \
    X(EDGECNN_YOLOV8, edgecnn_yolov8_head)

typedef struct {
    const edgecnn_input *input;
    const edgecnn_output *output;
    const void *tensor;
    float threshold;
    void *spare; /* four bytes per candidate, for the head's own use */

    edgecnn_box *boxes;
    float *scores;
    int32_t *classes;
    size_t count;
} decoder;

typedef struct {
    uint64_t candidates; /* the most that `decode` adds, or 0 if the output is invalid */
    uint64_t elements;   /* in the tensor */
} head_sizes;

typedef struct {
    /* `classes`, `boxes`, the type and the scales are already checked. */
    head_sizes (*measure)(const edgecnn_output *output);
    /* Adds each candidate whose score reaches the threshold, in the input's pixels. */
    void (*decode)(decoder *d);
} detector_head;

#define DECLARE_HEAD(constant, record) extern const detector_head record;
DETECTOR_HEADS(DECLARE_HEAD)

static inline void add(decoder *d, const float centre_and_size[4], int32_t label, float score) {
    const edgecnn_box box = centred_box(centre_and_size);
    if (!is_finite_box(box))
        return;
    d->boxes[d->count] = box;
    d->scores[d->count] = score;
    d->classes[d->count++] = label;
}

#endif
