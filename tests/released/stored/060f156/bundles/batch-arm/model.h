/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_3D1B2F75621C_H
#define EDGECNN_MODEL_3D1B2F75621C_H

#include <edgecnn.h>

#define MODEL_NAME "batch"
#define MODEL_RUNTIME "tflite"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "int8"
#define MODEL_FILE "model.tflite"
#define MODEL_INPUTS 1
#define MODEL_OUTPUTS 1

/* Shapes and axes are as the model file holds them. */
typedef int8_t model_input_value;
#define MODEL_INPUT_NAME "x"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {2, 8, 8, 3}
#define MODEL_INPUT_TYPE EDGECNN_INT8
#define MODEL_INPUT_COUNT 384
#define MODEL_INPUT_BYTES 384
#define MODEL_INPUT_ZERO_POINT (-128)
#define MODEL_INPUT_SCALE 0.003921569f
#define MODEL_INPUT_WIDTH 8
#define MODEL_INPUT_HEIGHT 8
#define MODEL_INPUT_CHANNELS 3
static const edgecnn_input model_input = {
    8, /* width */
    8, /* height */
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
#define MODEL_OUTPUT_0_NAME "Gemm4_0"
#define MODEL_OUTPUT_0_RANK 2
#define MODEL_OUTPUT_0_SHAPE {2, 3}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 6
#define MODEL_OUTPUT_0_BYTES 6
#define MODEL_OUTPUT_0_ZERO_POINT (-84)
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 2, 0.03423299f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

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
