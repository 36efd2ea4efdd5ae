/* Where a frame lands in a model's input. */
#ifndef EDGECNN_PLACEMENT_H
#define EDGECNN_PLACEMENT_H

#include "common.h"

/* Along one axis: the frame's `source` pixels become `scaled`, which start at `offset` in the
 * input. Of those, the ones that show are the input's pixels `start` to `start + shown`. */
typedef struct {
    int32_t source, scaled, offset;
    int32_t start, shown;
} span;

typedef struct {
    span x, y;
} placement;

/* False if a size or the resize rule is invalid. */
bool edgecnn_place(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                   placement *result);

#endif
