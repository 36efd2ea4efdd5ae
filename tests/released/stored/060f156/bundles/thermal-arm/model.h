/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_1AED4A178865_H
#define EDGECNN_MODEL_1AED4A178865_H

#include <edgecnn.h>

#define MODEL_NAME "thermal"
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
#define MODEL_INPUT_SHAPE {1, 8, 8, 1}
#define MODEL_INPUT_TYPE EDGECNN_INT8
#define MODEL_INPUT_COUNT 64
#define MODEL_INPUT_BYTES 64
#define MODEL_INPUT_ZERO_POINT 0
#define MODEL_INPUT_SCALE 0.01754902f
#define MODEL_INPUT_WIDTH 8
#define MODEL_INPUT_HEIGHT 8
#define MODEL_INPUT_CHANNELS 1
static const edgecnn_input model_input = {
    8, /* width */
    8, /* height */
    EDGECNN_GREY, /* format */
    EDGECNN_STRETCH, /* resize */
    1.0, /* crop_fraction */
    EDGECNN_BILINEAR, /* interpolation */
    114, /* pad_value */
    1.0f, /* pixel_scale */
    {7900.0f, 7900.0f, 7900.0f}, /* mean */
    {400.0f, 400.0f, 400.0f}, /* std */
    EDGECNN_NHWC, /* layout */
    EDGECNN_INT8, /* type */
    0.01754902f, /* scale */
    0, /* zero_point */
};

typedef int8_t model_output_0_value;
#define MODEL_OUTPUT_0_NAME "Conv0_0"
#define MODEL_OUTPUT_0_RANK 4
#define MODEL_OUTPUT_0_SHAPE {1, 2, 2, 2}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 8
#define MODEL_OUTPUT_0_BYTES 8
#define MODEL_OUTPUT_0_ZERO_POINT 0
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 0.008784314f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

#define MODEL_HAS_OBJECTS 0
#define MODEL_HAS_SEGMENTATION 0
#define MODEL_HAS_EMBEDDING 0

#endif
