/* Writing rows of resized levels into a model's input. */
#ifndef EDGECNN_TENSOR_H
#define EDGECNN_TENSOR_H

#include "kernels.h"

#define LEVELS 256

typedef struct {
    const edgecnn_input *input;
    const kernels *kernels;
    void *tensor;
    int32_t channels, pitch;
    arithmetic kind;           /* of the levels */
    int32_t *values;           /* room for `pitch` of them */
    int32_t (*stored)[LEVELS]; /* per channel and level: a float's bits, or a byte's value */
    ramp ramps[3];
    bool on_ramps; /* whether they give what `stored` has */
} writer;

/* Fills in the last three members. */
void edgecnn_tabulate_levels(writer *w);

/* From that pixel of the input on. `levels` has a row for each of the model's channels. */
void edgecnn_put_levels(const writer *w, size_t pixel, const int32_t *const levels[3],
                        int32_t count);
void edgecnn_put_padding(const writer *w, size_t pixel, size_t count);

#endif
