/* What the detectors' functions share. */
#ifndef EDGECNN_OBJECTS_H
#define EDGECNN_OBJECTS_H

#include "boxes.h"
#include "view.h"

/* Checks the arguments that they all have, and places the frame. */
edgecnn_status edgecnn_check_objects(const edgecnn_input *input, int32_t frame_width,
                                     int32_t frame_height, const edgecnn_objects *objects,
                                     const edgecnn_tensor *tensors, size_t tensor_count,
                                     placement *at);

/* In the input's pixels. */
edgecnn_box edgecnn_item_box(const edgecnn_input *input, const edgecnn_objects *objects,
                             const edgecnn_tensor *tensors, int32_t item);

/* As edgecnn_objects_scratch. Less will do for a call whose `items` are NULL. */
size_t edgecnn_decoder_scratch(const edgecnn_objects *objects, bool with_items);

/* The boxes whose scores reach the threshold, in the input's pixels. */
typedef struct {
    edgecnn_box *boxes;
    float *scores;
    int32_t *classes, *items, *kept;
    size_t count;
    void *spare; /* free until NMS takes it */
    size_t spare_size;
} candidates;

/* Room for the `most` that there can be, and for at least `spare` bytes. */
candidates edgecnn_take_candidates(arena *a, size_t most, bool with_items, uint64_t spare);

/* Writes the best that NMS leaves, or with `options` NULL the first, in the frame's pixels. */
edgecnn_status edgecnn_suppress(const candidates *c, const edgecnn_detect_options *options,
                                const placement *at, edgecnn_detection *detections, int32_t *items,
                                size_t capacity, size_t *found);

/* YOLOv1's boxes share their cell's classes, which no view can say. */
uint64_t edgecnn_yolov1_candidates(const edgecnn_output *output); /* 0 if it is not valid */
uint64_t edgecnn_yolov1_elements(const edgecnn_output *output);
void edgecnn_read_yolov1(const edgecnn_input *input, const edgecnn_output *output,
                         const void *tensor, float threshold, candidates *c);

#endif
