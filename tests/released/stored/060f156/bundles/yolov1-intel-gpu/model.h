/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_CCD8F0F67C9D_H
#define EDGECNN_MODEL_CCD8F0F67C9D_H

#include <edgecnn.h>

#define MODEL_NAME "yolov1"
#define MODEL_RUNTIME "openvino"
#define MODEL_DEVICE "GPU"
#define MODEL_PRECISION "fp16"
#define MODEL_FILE "model.xml"
#define MODEL_INPUTS 1
#define MODEL_OUTPUTS 1

/* Shapes and axes are as the model file holds them. */
typedef float model_input_value;
#define MODEL_INPUT_NAME "input"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {1, 3, 16, 16}
#define MODEL_INPUT_TYPE EDGECNN_FLOAT32
#define MODEL_INPUT_COUNT 768
#define MODEL_INPUT_BYTES 3072
#define MODEL_INPUT_ZERO_POINT 0
#define MODEL_INPUT_SCALE 1.0f
#define MODEL_INPUT_WIDTH 16
#define MODEL_INPUT_HEIGHT 16
#define MODEL_INPUT_CHANNELS 3
static const edgecnn_input model_input = {
    16, /* width */
    16, /* height */
    EDGECNN_RGB, /* format */
    EDGECNN_STRETCH, /* resize */
    1.0, /* crop_fraction */
    EDGECNN_AREA, /* interpolation */
    114, /* pad_value */
    0.003921569f, /* pixel_scale */
    {0.0f, 0.0f, 0.0f}, /* mean */
    {1.0f, 1.0f, 1.0f}, /* std */
    EDGECNN_NCHW, /* layout */
    EDGECNN_FLOAT32, /* type */
    1.0f, /* scale */
    0, /* zero_point */
};

typedef float model_output_0_value;
#define MODEL_OUTPUT_0_NAME "7"
#define MODEL_OUTPUT_0_RANK 4
#define MODEL_OUTPUT_0_SHAPE {1, 4, 4, 7}
#define MODEL_OUTPUT_0_TYPE EDGECNN_FLOAT32
#define MODEL_OUTPUT_0_COUNT 112
#define MODEL_OUTPUT_0_BYTES 448
#define MODEL_OUTPUT_0_ZERO_POINT 0
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 1.0f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 1

static const edgecnn_output model_output = {
    EDGECNN_YOLOV1, /* head */
    2, /* classes */
    1, /* boxes */
    4, /* rows */
    4, /* columns */
    EDGECNN_FLOAT32, /* type */
    1.0f, /* scale */
    1.0f, /* box_scale */
    0, /* zero_point */
};

#define MODEL_HAS_OBJECTS 0
#define MODEL_HAS_SEGMENTATION 0
#define MODEL_HAS_EMBEDDING 0

static const edgecnn_detect_options model_detect_options = {
    0.5, /* iou_threshold */
    0.25f, /* score_threshold */
    0, /* class_agnostic */
};

#define MODEL_CLASSES 2
static const char *const model_labels[MODEL_CLASSES] = {
    "red",
    "blue",
};

#endif
