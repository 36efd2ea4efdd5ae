/* Written by `edgecnn export`, from the same values as manifest.json. Do not edit. */
#ifndef EDGECNN_MODEL_8997144FE20F_H
#define EDGECNN_MODEL_8997144FE20F_H

#include <edgecnn.h>

#define MODEL_NAME "arrays"
#define MODEL_RUNTIME "tflite"
#define MODEL_DEVICE "CPU"
#define MODEL_PRECISION "int8"
#define MODEL_FILE "model.tflite"
#define MODEL_INPUTS 2
#define MODEL_OUTPUTS 2

/* Shapes and axes are as the model file holds them. */
typedef int8_t model_input_value;
#define MODEL_INPUT_NAME "rgbd"
#define MODEL_INPUT_RANK 4
#define MODEL_INPUT_SHAPE {1, 6, 5, 4}
#define MODEL_INPUT_TYPE EDGECNN_INT8
#define MODEL_INPUT_COUNT 120
#define MODEL_INPUT_BYTES 120
#define MODEL_INPUT_ZERO_POINT (-128)
#define MODEL_INPUT_SCALE 0.0039198324f
typedef int8_t model_input_1_value;
#define MODEL_INPUT_1_NAME "speed"
#define MODEL_INPUT_1_RANK 2
#define MODEL_INPUT_1_SHAPE {1, 3}
#define MODEL_INPUT_1_TYPE EDGECNN_INT8
#define MODEL_INPUT_1_COUNT 3
#define MODEL_INPUT_1_BYTES 3
#define MODEL_INPUT_1_ZERO_POINT (-128)
#define MODEL_INPUT_1_SCALE 0.0051029436f

typedef int8_t model_output_0_value;
#define MODEL_OUTPUT_0_NAME "MatMul5_0"
#define MODEL_OUTPUT_0_RANK 2
#define MODEL_OUTPUT_0_SHAPE {1, 3}
#define MODEL_OUTPUT_0_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_0_COUNT 3
#define MODEL_OUTPUT_0_BYTES 3
#define MODEL_OUTPUT_0_ZERO_POINT 28
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_0_FIELD_AXIS 0
#define MODEL_OUTPUT_0_FIELD_COUNT 1
#define MODEL_OUTPUT_0_FIELDS {{0, 1, 0.013274161f}}

typedef int8_t model_output_1_value;
#define MODEL_OUTPUT_1_NAME "Flatten3_0"
#define MODEL_OUTPUT_1_RANK 2
#define MODEL_OUTPUT_1_SHAPE {1, 4}
#define MODEL_OUTPUT_1_TYPE EDGECNN_INT8
#define MODEL_OUTPUT_1_COUNT 4
#define MODEL_OUTPUT_1_BYTES 4
#define MODEL_OUTPUT_1_ZERO_POINT (-128)
/* {start, stop, scale} along the axis: real = (stored - ZERO_POINT) * scale. */
#define MODEL_OUTPUT_1_FIELD_AXIS 0
#define MODEL_OUTPUT_1_FIELD_COUNT 1
#define MODEL_OUTPUT_1_FIELDS {{0, 1, 0.0051029436f}}

#define MODEL_IS_CLASSIFIER 0
#define MODEL_IS_DETECTOR 0

#define MODEL_HAS_OBJECTS 0
#define MODEL_HAS_SEGMENTATION 0
#define MODEL_HAS_EMBEDDING 0

#endif
