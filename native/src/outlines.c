/* What an object has beside its box: keypoints, or a mask. */
#include "objects.h"

edgecnn_status edgecnn_keypoints(const edgecnn_input *input, int32_t frame_width,
                                 int32_t frame_height, const edgecnn_objects *objects,
                                 const edgecnn_tensor *tensors, size_t tensor_count, int32_t item,
                                 edgecnn_keypoint *keypoints, size_t capacity) {
    placement at;
    const edgecnn_status status = edgecnn_check_objects(input, frame_width, frame_height, objects,
                                                        tensors, tensor_count, &at);
    if (status)
        return status;
    if (item < 0 || item >= objects->items || !keypoints || capacity < (size_t)objects->x.channels)
        return EDGECNN_BAD_ARGUMENT;
    const grid_cell origin = objects->flags & EDGECNN_CELL_POINTS
                                 ? item_cell(input, &objects->grids, item)
                                 : (grid_cell){0, 0, 1, NULL};
    for (int32_t k = 0; k < objects->x.channels; k++)
        keypoints[k] = (edgecnn_keypoint){
            in_frame(origin.x + origin.side * value_at(&objects->x, tensors, item, k), at.x),
            in_frame(origin.y + origin.side * value_at(&objects->y, tensors, item, k), at.y),
            objects->visibility.channels
                ? clamp(value_at(&objects->visibility, tensors, item, k), 0, 1)
                : 1};
    return EDGECNN_OK;
}

/* The first pixel whose index is at least `edge`, which is not negative. */
static int32_t first_from(float edge) { return (int32_t)edge + ((float)(int32_t)edge < edge); }

/* Only for the cells from `first` to `last`, each a column and a row. */
static void sum_prototypes(const edgecnn_objects *objects, const edgecnn_tensor *tensors,
                           int32_t item, const int32_t first[2], const int32_t last[2],
                           float *sums) {
    const edgecnn_view view = objects->prototypes.values;
    for (int32_t row = first[1]; row <= last[1]; row++) {
        const int32_t start = row * objects->prototypes.width;
        for (int32_t cell = start + first[0]; cell <= start + last[0]; cell++)
            sums[cell] = 0;
        for (int32_t c = 0; c < view.channels; c++) {
            const float weight = value_at(&objects->coefficients, tensors, item, c);
            for (int32_t cell = start + first[0]; cell <= start + last[0]; cell++)
                sums[cell] += weight * value_at(&view, tensors, cell, c);
        }
    }
}

edgecnn_status edgecnn_mask(const edgecnn_input *input, int32_t frame_width, int32_t frame_height,
                            const edgecnn_objects *objects, const edgecnn_tensor *tensors,
                            size_t tensor_count, int32_t item, uint8_t value, uint8_t *mask,
                            size_t mask_size, void *scratch, size_t scratch_size) {
    placement at;
    const edgecnn_status status = edgecnn_check_objects(input, frame_width, frame_height, objects,
                                                        tensors, tensor_count, &at);
    if (status)
        return status;
    if (item < 0 || item >= objects->items || !objects->coefficients.channels || !mask || !scratch)
        return EDGECNN_BAD_ARGUMENT;
    if (mask_size != (uint64_t)frame_width * (uint64_t)frame_height)
        return EDGECNN_WRONG_SIZE;
    if (scratch_size < edgecnn_objects_scratch(objects))
        return EDGECNN_SMALL_SCRATCH;

    const edgecnn_box box = box_in_frame(edgecnn_item_box(input, objects, tensors, item), &at);
    const int32_t left = first_from(box.x1), right = first_from(box.x2);
    const int32_t top = first_from(box.y1), bottom = first_from(box.y2);
    const int32_t columns = objects->prototypes.width, rows = objects->prototypes.height;
    if (left >= right || top >= bottom)
        return EDGECNN_OK;
    const int32_t first[2] = {locate_pixel(left, at.x, input->width, columns).low,
                              locate_pixel(top, at.y, input->height, rows).low};
    const int32_t last[2] = {locate_pixel(right - 1, at.x, input->width, columns).high,
                             locate_pixel(bottom - 1, at.y, input->height, rows).high};
    float *sums = (float *)(void *)arena_in(scratch).memory;
    sum_prototypes(objects, tensors, item, first, last, sums);
    for (int32_t row = top; row < bottom; row++) {
        const between y = locate_pixel(row, at.y, input->height, rows);
        for (int32_t column = left; column < right; column++) {
            const between x = locate_pixel(column, at.x, input->width, columns);
            int32_t c[4];
            cells_around(x, y, columns, c);
            const float corners[4] = {sums[c[0]], sums[c[1]], sums[c[2]], sums[c[3]]};
            if (x.seen && y.seen && blend(corners, x, y) > 0)
                mask[(size_t)row * (size_t)frame_width + (size_t)column] = value;
        }
    }
    return EDGECNN_OK;
}
