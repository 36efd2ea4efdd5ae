/* What the runner's files share. Included first by each. */
#ifndef EDGECNN_RUNNER_H
#define EDGECNN_RUNNER_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "edgecnn_model.h"
#pragma GCC visibility pop

#ifdef __cplusplus
extern "C" {
#endif

#ifndef __GLIBC__
#define secure_getenv getenv
#endif
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPORTED __attribute__((visibility("default")))
#define LONGEST_PATH 4096
/* LiteRT asks for this alignment, and its kernels read a little past a tensor's end. */
#define TENSOR_ALIGNMENT 64
#define RESTORE                                                                                    \
    "Copy the bundle again, or export it again. If a copy is under way, wait until it ends."
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const edgecnn_status tried = (call);                                                       \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

/* A tensor's type, with the numbers that ONNX and TFLite give it. */
typedef struct {
    const char *name;
    size_t size;
    int onnx, tflite;
} element;

typedef struct {
    edgecnn_model_tensor shown;
    const element *type;
    int32_t zero_point;
    float scale; /* 0 unless it has an int8 scale */
    bool pixels; /* it takes a picture's own bytes, whose ends have these real values */
    float black[3], white[3];
} tensor;

typedef struct {
    int32_t start, stop, step;
} span;

/* The indices of an output's axis that hold one quantity, and what the export measured of them. */
typedef struct {
    int32_t output;
    size_t channels, run; /* value i of the source's order has the index i / run % channels */
    size_t span_count;
    span *spans;
    bool scores, guessed, logits;
    double snr_db, channel_snr_db, max_error;
} part;

typedef struct source_output source_output;

typedef struct {
    const char *name, *sha256;
} listed_file;

/* `start` gives every tensor its `data`, which stays where it is. `stop` is called if it set the
 * session, even if it then failed. */
typedef struct {
    const char *name; /* as a manifest has it */
    const char *files[2];
    bool reads_files; /* `start` does, which checks their hashes */
    edgecnn_status (*start)(edgecnn_model *model);
    edgecnn_status (*run)(edgecnn_model *model);
    void (*stop)(edgecnn_model *model);
} runtime;

extern const runtime edgecnn_litert, edgecnn_openvino, edgecnn_onnxruntime, edgecnn_tensorrt,
    edgecnn_rknn;

struct edgecnn_model {
    void *blocks; /* all that edgecnn_keep gave */
    const char *folder, *device, *precision;
    int32_t threads;
    edgecnn_model_info info;
    const char **labels;
    size_t batch;
    tensor *tensors; /* the file's inputs, and then its outputs */
    int32_t stored_outputs;
    source_output *outputs; /* the source model's, which `info` counts */
    listed_file *files;
    size_t file_count;
    char manifest_sha256[65];
    bool engine_hashes_optional;

    part *parts; /* none, if the export was not verified */
    size_t part_count;
    bool has_thresholds, has_top_k; /* with which a rounding error can change a value wholly */
    bool half_clip, half_pad;       /* such an operator is in fp16 */

    edgecnn_input input;
    int32_t depth;
    /* A model has at most one of these seven. */
    edgecnn_output output;
    edgecnn_level levels[EDGECNN_MOST_LEVELS]; /* or only the first one's `objects` */
    edgecnn_heatmaps heatmaps;
    edgecnn_text text;
    edgecnn_image image;
    edgecnn_segmentation segmentation;
    edgecnn_view embedding;

    const runtime *wanted, *started;
    void *session; /* the runtime's */

    edgecnn_tensor *results; /* each output's first sample */
    void *turned;            /* the first of them in the source's order, if that is another */
    int32_t width, height;   /* of the last frame */
    edgecnn_region region;   /* the part of it that the model saw */
    int32_t *items;          /* of its detections */
    size_t detected;
    void *scratch;
    size_t scratch_size;
};

static inline int32_t tensor_count(const edgecnn_model *m) {
    return m->info.inputs + m->stored_outputs;
}

/* Sets the text of edgecnn_model_error, and gives `status` back. */
edgecnn_status edgecnn_fail(edgecnn_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
edgecnn_status edgecnn_no_memory(void);

/* Zeros, aligned and padded as any runtime needs, that last until edgecnn_close. Or else NULL. */
void *edgecnn_keep(edgecnn_model *model, size_t count, size_t size);

/* As edgecnn_open, but a runtime that is not NULL takes the place of the bundle's, and its
 * outputs are not checked. */
edgecnn_status edgecnn_open_in(const runtime *in, const char *folder, int32_t threads,
                               edgecnn_model **model);
edgecnn_status edgecnn_need_scratch(edgecnn_model *model, size_t size);
edgecnn_status edgecnn_put_frame(edgecnn_model *model, const edgecnn_frame *frame);
/* Fills in `results`, and all else that answers need. */
edgecnn_status edgecnn_prepare_answers(edgecnn_model *model);

/* Fills in all that the manifest says, and checks the files that the runtime will not read. */
edgecnn_status edgecnn_read_manifest(edgecnn_model *model);
/* Fills in only the tensors and their parts, from a text in today's format. It reads no file. */
edgecnn_status edgecnn_read_outputs(edgecnn_model *model, const char *manifest);
/* Fails if the output's `data` is further from `stored` than a right kernel's can be. */
edgecnn_status edgecnn_compare_output(const edgecnn_model *model, int32_t output,
                                      const void *stored);
/* Fails for an fp16 graph that this version of TensorRT misreads. */
edgecnn_status edgecnn_check_half_constants(const edgecnn_model *model, const char *version);

edgecnn_status edgecnn_path(const edgecnn_model *model, const char *name, char path[LONGEST_PATH]);
/* The whole file, for the caller to free. It is aligned as any runtime needs, and zeros follow. */
edgecnn_status edgecnn_read_file(const edgecnn_model *model, const char *name, size_t most,
                                 char **content, size_t *size);
/* The same for a file that the manifest lists, with the hash of those very bytes checked. A runtime
 * must get no path: it would map the file, and then run whatever is copied over it. */
edgecnn_status edgecnn_read_listed(const edgecnn_model *model, const char *name, char **content,
                                   size_t *size);
edgecnn_status edgecnn_check_hash(const edgecnn_model *model, const listed_file *listed);
/* Checks that the tensor's reference file has its size. Reads that into `to`, unless it is NULL. */
edgecnn_status edgecnn_read_reference(const edgecnn_model *model, int32_t index, void *to);

/* Gives the tensors memory of our own. */
edgecnn_status edgecnn_allocate_tensors(edgecnn_model *model);
/* Where value i of the source's order is stored. */
size_t edgecnn_stored_index(const tensor *t, size_t i);
/* Value i of the source's order, from float32 or scaled int8 `data` that is laid out as `t`. */
float edgecnn_real_value(const tensor *t, const void *data, size_t i);
edgecnn_status edgecnn_check_real(const tensor *t, const float *values, size_t count);
/* After a run: puts together the outputs that the file holds in pieces, if the program has asked
 * for their `data`. */
void edgecnn_join_outputs(const edgecnn_model *model);
edgecnn_status edgecnn_unlike_manifest(const edgecnn_model *model);

typedef struct {
    const char *name;
    void *pointer; /* to the function pointer that is to be set */
} symbol;

typedef struct {
    const char *title, *advice;
    const char *package;  /* the library's folder below site-packages */
    const char *names[2]; /* for the system's loader; a file's name starts with the last */
    const char *needs[2]; /* starts of names that lie beside it, and that it cannot find itself */
} library;

/* Loads the first copy that has all the symbols, for good. `handle` may be NULL. */
edgecnn_status edgecnn_load(const library *wanted, const symbol *symbols, size_t count,
                            void **handle);

typedef struct delegation delegation;

/* Makes the model's `delegate` the accelerator of a LiteRT environment that has none. The model is
 * to be compiled next, in this thread, which counts the operators that it takes. */
edgecnn_status edgecnn_add_delegate(edgecnn_model *model, const library *litert, void *environment,
                                    delegation **added);
/* After that environment has gone. It may be NULL. */
void edgecnn_free_delegate(delegation *added);

#ifdef __cplusplus
}
#endif

#endif
