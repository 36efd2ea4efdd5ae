#include "common.h"

const char *edgecnn_status_text(edgecnn_status status) {
    switch (status) {
    case EDGECNN_OK:
        return "No error.";
    case EDGECNN_BAD_ARGUMENT:
        return "A pointer is null, or a value is outside the range that edgecnn.h states.";
    case EDGECNN_SMALL_SCRATCH:
        return "The scratch memory is smaller than its *_scratch function asks for.";
    case EDGECNN_WRONG_SIZE:
        return "The tensor's size in bytes does not match its description.";
    case EDGECNN_BAD_BUNDLE:
        return "The folder is no bundle, or a damaged one. Copy it again, or export it again.";
    case EDGECNN_NEWER_BUNDLE:
        return "The bundle is from a later edgecnn. Upgrade edgecnn.";
    case EDGECNN_NO_RUNTIME:
        return "The bundle's runtime is missing, or of an unknown version. For arm, intel or onnx, "
               "run pip install -U ai-edge-litert, openvino or onnxruntime. TensorRT comes with "
               "JetPack.";
    case EDGECNN_RUNTIME_FAILED:
        return "The runtime could not load or run the model. edgecnn_model_error says why.";
    case EDGECNN_WRONG_HEAD:
        return "The model gives no answers of this kind. edgecnn_model_describe has its task.";
    case EDGECNN_NO_MEMORY:
        return "Out of memory. Close other programs, or use a smaller model.";
    default:
        return "Unknown status.";
    }
}
