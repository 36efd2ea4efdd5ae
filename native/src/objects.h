/* What the functions that take an edgecnn_objects share. */
#ifndef EDGECNN_OBJECTS_H
#define EDGECNN_OBJECTS_H

#include "view.h"

/* Checks the arguments that they all have, and places the frame. */
edgecnn_status edgecnn_check_objects(const edgecnn_input *input, int32_t frame_width,
                                     int32_t frame_height, const edgecnn_objects *objects,
                                     const edgecnn_tensor *tensors, size_t tensor_count,
                                     placement *at);

/* Its centre and its side are in the input's pixels. They are NaN for an item beyond the grids. */
typedef struct {
    float x, y, side;
    const float *prior;
} grid_cell;

grid_cell edgecnn_item_cell(const edgecnn_input *input, const edgecnn_grids *grids, int32_t item);

/* In the input's pixels. */
edgecnn_box edgecnn_item_box(const edgecnn_input *input, const edgecnn_objects *objects,
                             const edgecnn_tensor *tensors, int32_t item);

/* Whether the output is valid, and of a head that edgecnn_detect hands to edgecnn_find_objects. */
bool edgecnn_as_objects(const edgecnn_output *output, edgecnn_objects *objects);

#endif
