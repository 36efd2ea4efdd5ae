/* TensorRT's few calls. They are C++, and are compiled only where NVIDIA's headers are. */
#ifndef EDGECNN_NVINFER_H
#define EDGECNN_NVINFER_H

#include "runner.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nvinfer nvinfer;

/* That of the headers, such as "8.2". */
const char *edgecnn_nvinfer_version(void);
/* Sets *engine even if it fails. */
edgecnn_status edgecnn_nvinfer_create(nvinfer **engine);
/* False if TensorRT refuses the plan. */
bool edgecnn_nvinfer_load(nvinfer *engine, const void *plan, size_t size, bool on_dla);
/* False unless the engine has this tensor, with this many values. */
bool edgecnn_nvinfer_bind(nvinfer *engine, const char *name, size_t count, uint64_t address);
bool edgecnn_nvinfer_enqueue(nvinfer *engine, void *stream);
/* The last error that TensorRT logged. */
const char *edgecnn_nvinfer_error(void);
void edgecnn_nvinfer_destroy(nvinfer *engine);

#ifdef __cplusplus
}
#endif

#endif
