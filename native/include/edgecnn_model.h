/* edgecnn's runner: open any bundle, and get answers with one call for each frame.
 *
 * It loads the bundle's runtime when the bundle is opened, so a program links to none of them. A
 * model serves one thread at a time. Several models may work at once. After edgecnn_open, the
 * runner allocates only for a frame that needs more working memory than any before it.
 *
 * Later versions only add constants and functions, and members at the end of the two structs.
 */
#ifndef EDGECNN_MODEL_H
#define EDGECNN_MODEL_H

#include "edgecnn.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct edgecnn_model edgecnn_model;

/* Checks every file of the bundle against its hash, loads the model, and checks that it gives the
 * bundle's reference outputs. The folder is not read again, and may be overwritten or removed. With
 * `threads` 0, it takes the target's number, or else every core. On an error, *model is NULL.
 */
edgecnn_status edgecnn_open(const char *folder, int32_t threads, edgecnn_model **model);

/* `model` may be NULL. */
void edgecnn_close(edgecnn_model *model);

/* Why the last of these functions that failed in this thread did so, and what to do about it. */
const char *edgecnn_model_error(void);

/* ---- What a model is. Each pointer stays valid until edgecnn_close. ------------------------- */

/* Which function gives its answers. Any other fails with EDGECNN_WRONG_HEAD. */
enum {
    EDGECNN_RUNS = 0, /* edgecnn_model_run, which also works for all the rest */
    EDGECNN_CLASSIFIES = 1,
    EDGECNN_DETECTS = 2,
    EDGECNN_SEGMENTS = 3,
    EDGECNN_EMBEDS = 4,
    EDGECNN_LOCATES = 5,
    EDGECNN_READS_TEXT = 6,
    EDGECNN_RENDERS = 7
};

typedef struct {
    const char *name, *runtime;
    int32_t task;
    int32_t width, height; /* of the input, or 0 if the model takes arrays and not pictures */
    int32_t inputs, outputs;
    int32_t classes;
    int32_t has_masks, keypoints; /* for each detection, or of heat maps */
    int32_t vector_size;          /* of an embedding */
    int32_t trained;              /* 0 if the weights are random, and so good for timing only */
    const char *weights_warning;  /* a sentence that says so, or "" if it is trained */
    int32_t rotated;              /* its detections have corners of their own */
    int32_t image_width, image_height, image_channels; /* of the picture that it renders */
    edgecnn_detect_options detect_options;             /* the thresholds that suit it */
    const char *delegate;         /* the library of a TFLite file's delegate, or "" */
    int32_t delegated, operators; /* with one, how many operators it took, and of how many */
} edgecnn_model_info;

const edgecnn_model_info *edgecnn_model_describe(const edgecnn_model *model);

/* A class's name in UTF-8, or else its number. It is "" for an index that is no class. */
const char *edgecnn_model_label(const edgecnn_model *model, int32_t index);

/* ---- Frame to answers ----------------------------------------------------------------------- */

/* Each function that takes a frame fills the model's input from it, runs the model, and then acts
 * as the function of edgecnn.h with the like name. If `frame` is NULL, the inputs stay as they
 * are, and answers are in the pixels of the last frame, or else of the input. That also holds if
 * only a region of the frame was put in.
 */

edgecnn_status edgecnn_model_classify(edgecnn_model *model, const edgecnn_frame *frame,
                                      edgecnn_prediction *predictions, size_t capacity,
                                      size_t *found);

/* With `options` NULL, it takes the model's own `detect_options`. */
edgecnn_status edgecnn_model_detect(edgecnn_model *model, const edgecnn_frame *frame,
                                    const edgecnn_detect_options *options,
                                    edgecnn_detection *detections, size_t capacity, size_t *found);

/* These three describe one of the detections of the last frame, by its place among them. */
edgecnn_status edgecnn_model_mask(edgecnn_model *model, size_t detection, uint8_t value,
                                  uint8_t *mask, size_t mask_size);
edgecnn_status edgecnn_model_keypoints(edgecnn_model *model, size_t detection,
                                       edgecnn_keypoint *keypoints, size_t capacity);
edgecnn_status edgecnn_model_corners(edgecnn_model *model, size_t detection,
                                     edgecnn_point corners[4]);

edgecnn_status edgecnn_model_segment(edgecnn_model *model, const edgecnn_frame *frame,
                                     uint16_t *classes, size_t capacity);

edgecnn_status edgecnn_model_embed(edgecnn_model *model, const edgecnn_frame *frame, float *vector,
                                   size_t capacity);

edgecnn_status edgecnn_model_locate(edgecnn_model *model, const edgecnn_frame *frame,
                                    edgecnn_keypoint *keypoints, size_t capacity);

/* Writes UTF-8 and a closing zero, or fails if `size` is too small for that. Unless `score` is
 * NULL, it gets the mean of the characters' scores, or 0 if there are none.
 */
edgecnn_status edgecnn_model_read_text(edgecnn_model *model, const edgecnn_frame *frame, char *text,
                                       size_t size, float *score);

edgecnn_status edgecnn_model_render(edgecnn_model *model, const edgecnn_frame *frame,
                                    uint8_t *pixels, size_t size);

/* These three only fill the input. Call one of the others next, with `frame` NULL. A region is any
 * box, such as another model's detection, and is taken as by edgecnn_region_of.
 */
edgecnn_status edgecnn_model_put_yuv(edgecnn_model *model, const edgecnn_yuv *frame);
edgecnn_status edgecnn_model_put_region(edgecnn_model *model, const edgecnn_frame *frame,
                                        edgecnn_box region);
edgecnn_status edgecnn_model_put_yuv_region(edgecnn_model *model, const edgecnn_yuv *frame,
                                            edgecnn_box region);

/* Moves points from the input's pixels to the last frame's, for outputs that you decode yourself.
 */
edgecnn_status edgecnn_model_to_frame(const edgecnn_model *model, edgecnn_point *points,
                                      size_t count);

/* ---- Raw tensors ---------------------------------------------------------------------------- */

edgecnn_status edgecnn_model_run(edgecnn_model *model, const edgecnn_frame *frame);

/* As the model file holds it. Write an input's `data` before a run, and read an output's after. An
 * output that an int8 file holds in pieces is put together, as float32 in the source model's shape.
 */
typedef struct {
    const char *name;
    const char *type; /* as numpy calls it: "float32", "int8", "int64" and so on */
    void *data;
    size_t size, count; /* in bytes, and in elements */
    int32_t rank;
    const int64_t *shape;
    int32_t channels_last; /* if not 0, the source model's NCHW is NHWC here */
} edgecnn_model_tensor;

/* NULL for an index that the model does not have. */
const edgecnn_model_tensor *edgecnn_model_input(const edgecnn_model *model, int32_t index);
const edgecnn_model_tensor *edgecnn_model_output(const edgecnn_model *model, int32_t index);

/* These two convert to and from real values in the source model's order, for a tensor that is
 * float32 or has an int8 scale. `count` must be the tensor's.
 */
edgecnn_status edgecnn_model_write(edgecnn_model *model, int32_t input, const float *values,
                                   size_t count);
edgecnn_status edgecnn_model_read(const edgecnn_model *model, int32_t output, float *values,
                                  size_t count);

#ifdef __cplusplus
}
#endif

#endif
