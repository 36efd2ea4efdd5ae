/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_B7F9168DEDAF_H
#define EDGECNN_MODEL_B7F9168DEDAF_H

#include <edgecnn.h>

#define MODEL_NAME "raw"
#define MODEL_RUNTIME "tflite"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "int8"
#define MODEL_FILE "model.tflite"
#define MODEL_OUTPUTS 2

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
#define MODEL_INPUT_ZERO_POINT (-128)
static const edgecnn_input model_input = {
    16, /* width */
    16, /* height */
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
    0.003860054f, /* scale */
    -128, /* zero_point */
};

typedef int8_t model_output_0_value;
#define MODEL_OUTPUT_0_NAME "Conv0_0"
#define MODEL_OUTPUT_0_RANK 4
#define MODEL_OUTPUT_0_SHAPE {1, 2, 2, 3}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 12
#define MODEL_OUTPUT_0_BYTES 12
#define MODEL_OUTPUT_0_ZERO_POINT 18
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 0.006078192f}}

typedef int8_t model_output_1_value;
#define MODEL_OUTPUT_1_NAME "Gemm4_0"
#define MODEL_OUTPUT_1_RANK 2
#define MODEL_OUTPUT_1_SHAPE {1, 3}
#define MODEL_OUTPUT_1_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_1_COUNT 3
#define MODEL_OUTPUT_1_BYTES 3
#define MODEL_OUTPUT_1_ZERO_POINT 18
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_1_FIELD_AXIS 0
#define MODEL_OUTPUT_1_FIELD_COUNT 1
#define MODEL_OUTPUT_1_FIELDS {{0, 1, 0.009525663f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

#endif
