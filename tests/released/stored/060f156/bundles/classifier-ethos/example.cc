// From a camera's frame to the answer, with TFLite Micro. Copy it into your project, and change it.
#include "model.h"
#include "resolver.h"
#include "tensorflow/lite/micro/micro_interpreter.h"

alignas(16) static uint8_t arena[MODEL_ARENA_BYTES];
static tflite::MicroInterpreter *interpreter;

// Call it once. If it fails with CMSIS-NN's kernels, they need a larger arena.
bool model_start() {
    static ModelResolver resolver;
    if (!add_model_operators(resolver))
        return false;
    static tflite::MicroInterpreter only(tflite::GetModel(model_data), resolver, arena, sizeof arena);
    interpreter = &only;
    return only.AllocateTensors() == kTfLiteOk;
}

#ifdef MODEL_INPUT_WIDTH
// `scratch` needs the size that edgecnn_preprocess_scratch gives for your frames, and for a
// detector at least that of edgecnn_objects_scratch or edgecnn_detect_scratch.
bool model_run(const edgecnn_frame &frame, void *scratch, size_t size) {
    void *input = interpreter->input(0)->data.data;
    return !edgecnn_preprocess(&model_input, &frame, input, MODEL_INPUT_BYTES, scratch, size) &&
           interpreter->Invoke() == kTfLiteOk;
}

#if MODEL_IS_CLASSIFIER
// The best class, whose name is model_labels[index]. That index is -1 after an error.
edgecnn_prediction model_classify(const edgecnn_frame &frame, void *scratch, size_t size) {
    edgecnn_prediction best = {-1, 0};
    size_t found;
    if (model_run(frame, scratch, size))
        edgecnn_classify(&model_output, interpreter->output(0)->data.data, MODEL_OUTPUT_0_BYTES,
                         &best, 1, &found);
    return best;
}
#elif MODEL_HAS_OBJECTS || MODEL_IS_DETECTOR
// Gives how many boxes it found, or -1 after an error.
int model_detect(const edgecnn_frame &frame, edgecnn_detection *boxes, size_t capacity,
                 void *scratch, size_t size) {
    edgecnn_tensor outputs[MODEL_OUTPUTS];
    size_t found;
    if (!model_run(frame, scratch, size))
        return -1;
    for (int i = 0; i < MODEL_OUTPUTS; i++)
        outputs[i] = {interpreter->output(i)->data.data, interpreter->output(i)->bytes};
#if MODEL_HAS_OBJECTS
    const edgecnn_status status = edgecnn_find_objects(
        &model_input, frame.width, frame.height, &model_objects, outputs, MODEL_OUTPUTS,
        &model_detect_options, boxes, nullptr, capacity, &found, scratch, size);
#else
    const edgecnn_status status = edgecnn_detect(
        &model_input, frame.width, frame.height, &model_output, outputs->data, outputs->size,
        &model_detect_options, boxes, capacity, &found, scratch, size);
#endif
    return status ? -1 : static_cast<int>(found);
}
#endif
#endif
