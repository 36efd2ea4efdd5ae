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
    default:
        return "Unknown status.";
    }
}
