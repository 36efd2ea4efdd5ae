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

static inline edgecnn_box centred_box(const float centre_and_size[4]) {
    const float x = centre_and_size[0], half_width = centre_and_size[2] / 2;
    const float y = centre_and_size[1], half_height = centre_and_size[3] / 2;
    return (edgecnn_box){x - half_width, y - half_height, x + half_width, y + half_height};
}

static inline bool is_finite_box(edgecnn_box box) {
    return isfinite(box.x1) && isfinite(box.y1) && isfinite(box.x2) && isfinite(box.y2);
}

#endif
