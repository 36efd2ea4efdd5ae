/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_B6E95BB69362_H
#define EDGECNN_MODEL_B6E95BB69362_H

#include <edgecnn.h>

#define MODEL_NAME "pose"
#define MODEL_RUNTIME "tflite"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "int8"
#define MODEL_FILE "model.tflite"
#define MODEL_INPUTS 1
#define MODEL_OUTPUTS 3

/* Shapes and axes are as the model file holds them. */
typedef int8_t model_input_value;
#define MODEL_INPUT_NAME "input"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {1, 16, 16, 3}
#define MODEL_INPUT_TYPE EDGECNN_INT8
#define MODEL_INPUT_COUNT 768
#define MODEL_INPUT_BYTES 768
#define MODEL_INPUT_ZERO_POINT (-128)
#define MODEL_INPUT_SCALE 0.003921569f
#define MODEL_INPUT_WIDTH 16
#define MODEL_INPUT_HEIGHT 16
#define MODEL_INPUT_CHANNELS 3
static const edgecnn_input model_input = {
    16, /* width */
    16, /* height */
    EDGECNN_RGB, /* format */
    EDGECNN_LETTERBOX, /* resize */
    1.0, /* crop_fraction */
    EDGECNN_OPENCV_LINEAR, /* interpolation */
    114, /* pad_value */
    0.003921569f, /* pixel_scale */
    {0.0f, 0.0f, 0.0f}, /* mean */
    {1.0f, 1.0f, 1.0f}, /* std */
    EDGECNN_NHWC, /* layout */
    EDGECNN_INT8, /* type */
    0.003921569f, /* scale */
    -128, /* zero_point */
};

typedef int8_t model_output_0_value;
#define MODEL_OUTPUT_0_NAME "85"
#define MODEL_OUTPUT_0_RANK 3
#define MODEL_OUTPUT_0_SHAPE {1, 12, 16}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 192
#define MODEL_OUTPUT_0_BYTES 192
#define MODEL_OUTPUT_0_ZERO_POINT (-114)
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 1
#define MODEL_OUTPUT_0_FIELD_COUNT 6
#define MODEL_OUTPUT_0_FIELDS {{0, 4, 0.059682343f}, {4, 6, 0.004147479f}, {6, 8, 0.07487582f}, {8, 9, 0.004147479f}, {9, 11, 0.07487582f}, {11, 12, 0.004147479f}}

typedef int8_t model_output_1_value;
#define MODEL_OUTPUT_1_NAME "cell_boxes"
#define MODEL_OUTPUT_1_RANK 3
#define MODEL_OUTPUT_1_SHAPE {1, 4, 16}
#define MODEL_OUTPUT_1_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_1_COUNT 64
#define MODEL_OUTPUT_1_BYTES 64
#define MODEL_OUTPUT_1_ZERO_POINT (-128)
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_1_FIELD_AXIS 0
#define MODEL_OUTPUT_1_FIELD_COUNT 1
#define MODEL_OUTPUT_1_FIELDS {{0, 1, 0.002980511f}}

typedef int8_t model_output_2_value;
#define MODEL_OUTPUT_2_NAME "cell_keypoints"
#define MODEL_OUTPUT_2_RANK 3
#define MODEL_OUTPUT_2_SHAPE {1, 4, 16}
#define MODEL_OUTPUT_2_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_2_COUNT 64
#define MODEL_OUTPUT_2_BYTES 64
#define MODEL_OUTPUT_2_ZERO_POINT (-19)
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_2_FIELD_AXIS 0
#define MODEL_OUTPUT_2_FIELD_COUNT 1
#define MODEL_OUTPUT_2_FIELDS {{0, 1, 0.0069542476f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

#define MODEL_HAS_OBJECTS 1
#define MODEL_HAS_SEGMENTATION 0
#define MODEL_HAS_EMBEDDING 0

static const edgecnn_objects model_objects = {
    16, /* items */
    16, /* candidates */
    EDGECNN_CELL_POINTS, /* flags */
    {1, 4, 0, 1, 16, EDGECNN_INT8, 0.002980511f, -128}, /* boxes */
    {0, 2, 64, 1, 16, EDGECNN_INT8, 0.004147479f, -114}, /* scores */
    {0, 0, 0, 0, 0, EDGECNN_FLOAT32, 1.0f, 0}, /* objectness */
    {0, 0, 0, 0, 0, EDGECNN_FLOAT32, 1.0f, 0}, /* classes */
    {2, 2, 0, 1, 32, EDGECNN_INT8, 0.0069542476f, -19}, /* x */
    {2, 2, 16, 1, 32, EDGECNN_INT8, 0.0069542476f, -19}, /* y */
    {0, 2, 128, 1, 48, EDGECNN_INT8, 0.004147479f, -114}, /* visibility */
    {0, 0, 0, 0, 0, EDGECNN_FLOAT32, 1.0f, 0}, /* coefficients */
    {{0, 0, 0, 0, 0, EDGECNN_FLOAT32, 1.0f, 0}, 0, 0}, /* prototypes */
    {4, 0, {0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f, 0.0f}}, /* grids */
};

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
