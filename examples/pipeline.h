/* What both examples do before and after the model. Each function ends the program if it fails. */
#ifndef PIPELINE_H
#define PIPELINE_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

void fail(const char *subject, const char *reason);

/* A binary PPM or PGM file stands in for the camera. Release it with free_frame. */
edgecnn_frame read_frame(const char *path);
void free_frame(const edgecnn_frame *frame);

/* `input` has MODEL_INPUT_BYTES. */
void frame_to_tensor(const edgecnn_frame *frame, void *input);

/* There are MODEL_OUTPUTS `outputs`. Prints a line for each answer, best first: the score, the box
 * if there is one, and the label. */
void print_answers(const edgecnn_frame *frame, const edgecnn_tensor *outputs);

#ifdef __cplusplus
}
#endif

#endif
