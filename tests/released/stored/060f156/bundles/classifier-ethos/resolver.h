/* Written by `edgecnn export`. Do not edit. */
#pragma once

#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

extern "C" const unsigned char model_data[2144];

using ModelResolver = tflite::MicroMutableOpResolver<1>;

/* Only the model's own operators, so that the linker leaves out the rest. */
inline bool add_model_operators(ModelResolver &resolver) {
    return resolver.AddEthosU() == kTfLiteOk;
}
