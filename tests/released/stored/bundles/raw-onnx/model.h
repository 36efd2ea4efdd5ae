/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_E7D6CDC4F205_H
#define EDGECNN_MODEL_E7D6CDC4F205_H

#include <edgecnn.h>

#define MODEL_NAME "raw"
#define MODEL_RUNTIME "onnxruntime"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "fp32"
#define MODEL_FILE "model.onnx"
#define MODEL_OUTPUTS 2

/* Shapes and axes are as the model file holds them. */
#define MODEL_INPUT_WIDTH 16
#define MODEL_INPUT_HEIGHT 16
#define MODEL_INPUT_CHANNELS 3
typedef float model_input_value;
#define MODEL_INPUT_NAME "x"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {1, 3, 16, 16}
#define MODEL_INPUT_TYPE EDGECNN_FLOAT32
#define MODEL_INPUT_COUNT 768
#define MODEL_INPUT_BYTES 3072
#define MODEL_INPUT_ZERO_POINT 0
static const edgecnn_input model_input = {
    16, /* width */
    16, /* height */
    EDGECNN_BGR, /* format */
    EDGECNN_STRETCH, /* resize */
    1.0, /* crop_fraction */
    EDGECNN_NEAREST, /* interpolation */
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
#define MODEL_OUTPUT_0_NAME "Conv0_0"
#define MODEL_OUTPUT_0_RANK 4
#define MODEL_OUTPUT_0_SHAPE {1, 3, 2, 2}
#define MODEL_OUTPUT_0_TYPE EDGECNN_FLOAT32
#define MODEL_OUTPUT_0_COUNT 12
#define MODEL_OUTPUT_0_BYTES 48
#define MODEL_OUTPUT_0_ZERO_POINT 0
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 1.0f}}

typedef float model_output_1_value;
#define MODEL_OUTPUT_1_NAME "Gemm4_0"
#define MODEL_OUTPUT_1_RANK 2
#define MODEL_OUTPUT_1_SHAPE {1, 3}
#define MODEL_OUTPUT_1_TYPE EDGECNN_FLOAT32
#define MODEL_OUTPUT_1_COUNT 3
#define MODEL_OUTPUT_1_BYTES 12
#define MODEL_OUTPUT_1_ZERO_POINT 0
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_1_FIELD_AXIS 0
#define MODEL_OUTPUT_1_FIELD_COUNT 1
#define MODEL_OUTPUT_1_FIELDS {{0, 1, 1.0f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

#endif
