/* Reading a model's output, float or int8. */
#ifndef EDGECNN_OUTPUT_H
#define EDGECNN_OUTPUT_H

#include "common.h"

static inline bool is_count(int32_t count) { return count >= 1 && count <= MAX_COUNT; }

static inline bool is_output(const edgecnn_output *output) {
    return output && is_count(output->classes) &&
           (output->type == EDGECNN_FLOAT32 ||
            (output->type == EDGECNN_INT8 && is_quantisation(output->scale, output->zero_point)));
}

static inline float real_value(const edgecnn_output *output, const void *tensor, size_t index,
                               float scale) {
    if (output->type == EDGECNN_FLOAT32)
        return ((const float *)tensor)[index];
    return (float)(((const int8_t *)tensor)[index] - output->zero_point) * scale;
}

static inline float score_at(const edgecnn_output *output, const void *tensor, size_t index) {
    return real_value(output, tensor, index, output->scale);
}

static inline float coordinate_at(const edgecnn_output *output, const void *tensor, size_t index) {
    return real_value(output, tensor, index, output->box_scale);
}

#endif
