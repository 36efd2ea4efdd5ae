/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_71AE4DFC3CB9_H
#define EDGECNN_MODEL_71AE4DFC3CB9_H

#include <edgecnn.h>

#define MODEL_NAME "classes"
#define MODEL_RUNTIME "onnxruntime"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "fp32"
#define MODEL_FILE "model.onnx"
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
    EDGECNN_BILINEAR, /* interpolation */
    114, /* pad_value */
    0.003921569f, /* pixel_scale */
    {0.0f, 0.0f, 0.0f}, /* mean */
    {1.0f, 1.0f, 1.0f}, /* std */
    EDGECNN_NCHW, /* layout */
    EDGECNN_FLOAT32, /* type */
    1.0f, /* scale */
    0, /* zero_point */
};

typedef int64_t model_output_0_value;
#define MODEL_OUTPUT_0_NAME "28"
#define MODEL_OUTPUT_0_RANK 3
#define MODEL_OUTPUT_0_SHAPE {1, 4, 4}
#define MODEL_OUTPUT_0_TYPE 0
#define MODEL_OUTPUT_0_COUNT 16
#define MODEL_OUTPUT_0_BYTES 128
#define MODEL_OUTPUT_0_ZERO_POINT 0
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 1.0f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

#define MODEL_HAS_OBJECTS 0
#define MODEL_HAS_SEGMENTATION 1
#define MODEL_HAS_EMBEDDING 0

static const edgecnn_segmentation model_segmentation = {
    {{0, 1, 0, 1, 0, EDGECNN_INT64, 1.0f, 0}, 4, 4}, /* map */
    0.5f, /* threshold */
};

#define MODEL_CLASSES 3
static const char *const model_labels[MODEL_CLASSES] = {
    "background",
    "red",
    "blue",
};

#endif
