/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_31C428F01F9A_H
#define EDGECNN_MODEL_31C428F01F9A_H

#include <edgecnn.h>

#define MODEL_NAME "net"
#define MODEL_RUNTIME "tflite"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "int8"
#define MODEL_FILE "model.tflite"
#define MODEL_OUTPUTS 1

/* Shapes and axes are as the model file holds them. */
#define MODEL_INPUT_WIDTH 16
#define MODEL_INPUT_HEIGHT 16
#define MODEL_INPUT_CHANNELS 3
typedef int8_t model_input_value;
#define MODEL_INPUT_NAME "x"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {1, 16, 16, 3}
#define MODEL_INPUT_TYPE EDGECNN_INT8
#define MODEL_INPUT_COUNT 768
#define MODEL_INPUT_BYTES 768
#define MODEL_INPUT_ZERO_POINT (-12)
static const edgecnn_input model_input = {
    16, /* width */
    16, /* height */
    EDGECNN_RGB, /* format */
    EDGECNN_STRETCH, /* resize */
    1.0, /* crop_fraction */
    EDGECNN_BILINEAR, /* interpolation */
    114, /* pad_value */
    0.003921569f, /* pixel_scale */
    {0.485f, 0.456f, 0.406f}, /* mean */
    {0.229f, 0.224f, 0.225f}, /* std */
    EDGECNN_NHWC, /* layout */
    EDGECNN_INT8, /* type */
    0.019103015f, /* scale */
    -12, /* zero_point */
};

typedef int8_t model_output_0_value;
#define MODEL_OUTPUT_0_NAME "Gemm6_0"
#define MODEL_OUTPUT_0_RANK 2
#define MODEL_OUTPUT_0_SHAPE {1, 10}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 10
#define MODEL_OUTPUT_0_BYTES 10
#define MODEL_OUTPUT_0_ZERO_POINT 9
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 0.019186137f}}

#define MODEL_IS_CLASSIFIER 1
#define MODEL_IS_DETECTOR 0

static const edgecnn_output model_output = {
    EDGECNN_LOGITS, /* head */
    10, /* classes */
    0, /* boxes */
    0, /* rows */
    0, /* columns */
    EDGECNN_INT8, /* type */
    0.019186137f, /* scale */
    0.019186137f, /* box_scale */
    9, /* zero_point */
};

#define MODEL_CLASSES 10
static const char *const model_labels[MODEL_CLASSES] = {
    "0",
    "1",
    "2",
    "3",
    "4",
    "5",
    "6",
    "7",
    "8",
    "9",
};

#endif
