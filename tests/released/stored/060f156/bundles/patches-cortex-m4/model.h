/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_3C0291529E25_H
#define EDGECNN_MODEL_3C0291529E25_H

#include <edgecnn.h>

#define MODEL_NAME "patches"
#define MODEL_RUNTIME "tflite-micro"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "int8"
#define MODEL_FILE "model.tflite"
#define MODEL_INPUTS 1
#define MODEL_OUTPUTS 1
#define MODEL_ARENA_BYTES 22512

/* Shapes and axes are as the model file holds them. */
typedef int8_t model_input_value;
#define MODEL_INPUT_NAME "x"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {1, 32, 32, 3}
#define MODEL_INPUT_TYPE EDGECNN_INT8
#define MODEL_INPUT_COUNT 3072
#define MODEL_INPUT_BYTES 3072
#define MODEL_INPUT_ZERO_POINT (-128)
#define MODEL_INPUT_SCALE 0.003921569f
#define MODEL_INPUT_WIDTH 32
#define MODEL_INPUT_HEIGHT 32
#define MODEL_INPUT_CHANNELS 3
static const edgecnn_input model_input = {
    32, /* width */
    32, /* height */
    EDGECNN_RGB, /* format */
    EDGECNN_STRETCH, /* resize */
    1.0, /* crop_fraction */
    EDGECNN_BILINEAR, /* interpolation */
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
#define MODEL_OUTPUT_0_NAME "Gemm7_0"
#define MODEL_OUTPUT_0_RANK 2
#define MODEL_OUTPUT_0_SHAPE {1, 3}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 3
#define MODEL_OUTPUT_0_BYTES 3
#define MODEL_OUTPUT_0_ZERO_POINT (-83)
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 0.03314518f}}

#define MODEL_IS_CLASSIFIER 1
#define MODEL_IS_DETECTOR 0

static const edgecnn_output model_output = {
    EDGECNN_LOGITS, /* head */
    3, /* classes */
    0, /* boxes */
    0, /* rows */
    0, /* columns */
    EDGECNN_INT8, /* type */
    0.03314518f, /* scale */
    0.03314518f, /* box_scale */
    -83, /* zero_point */
};

#define MODEL_HAS_OBJECTS 0
#define MODEL_HAS_SEGMENTATION 0
#define MODEL_HAS_EMBEDDING 0

#define MODEL_CLASSES 3
static const char *const model_labels[MODEL_CLASSES] = {
    "red",
    "green",
    "blue",
};

#endif
