/* Opening and closing a model, with its memory and its errors. */
#include "runner.h"

#include <stdarg.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#endif

static __thread char last_error[2048];

const char *edgecnn_model_error(void) {
    return *last_error ? last_error : edgecnn_status_text(EDGECNN_OK);
}

edgecnn_status edgecnn_fail(edgecnn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    return status;
}

edgecnn_status edgecnn_no_memory(void) {
    return edgecnn_fail(EDGECNN_NO_MEMORY, "%s", edgecnn_status_text(EDGECNN_NO_MEMORY));
}

void *edgecnn_keep(edgecnn_model *m, size_t count, size_t size) {
    void **block =
        count < SIZE_MAX / 2 / size ? calloc(count * size + 2 * TENSOR_ALIGNMENT, 1) : NULL;
    if (!block)
        return NULL;
    *block = m->blocks;
    m->blocks = block;
    return (char *)block + TENSOR_ALIGNMENT - (uintptr_t)block % TENSOR_ALIGNMENT;
}

edgecnn_status edgecnn_need_scratch(edgecnn_model *m, size_t size) {
    if (size <= m->scratch_size)
        return EDGECNN_OK;
    void *larger = malloc(size);
    if (!larger)
        return edgecnn_no_memory();
    free(m->scratch);
    m->scratch = larger;
    m->scratch_size = size;
    return EDGECNN_OK;
}

static int32_t cores(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        return CPU_COUNT(&allowed);
#endif
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int32_t)online : 1;
}

static edgecnn_status check_output(const edgecnn_model *m, int32_t output) {
    void *stored = malloc(m->tensors[m->info.inputs + output].shown.size);
    edgecnn_status status =
        stored ? edgecnn_read_reference(m, m->info.inputs + output, stored) : edgecnn_no_memory();
    if (!status)
        status = edgecnn_compare_output(m, output, stored);
    free(stored);
    return status;
}

static edgecnn_status start(edgecnn_model *m, const runtime *in, const char *folder,
                            int32_t threads) {
    char *copy = edgecnn_keep(m, strlen(folder) + 1, 1);
    if (!copy)
        return edgecnn_no_memory();
    m->folder = strcpy(copy, folder);
    TRY(edgecnn_read_manifest(m));
    m->threads = threads ? threads : m->threads < cores() ? m->threads : cores();
    m->started = in ? in : m->wanted;
    TRY(m->started->start(m));
    /* A runtime finds some faults, and takes much of its memory, only in its first run. */
    for (int32_t i = 0; i < m->info.inputs; i++)
        TRY(edgecnn_read_reference(m, i, m->tensors[i].shown.data));
    TRY(edgecnn_prepare_answers(m));
    for (int32_t i = 0; !in && i < m->stored_outputs; i++)
        TRY(check_output(m, i));
    return EDGECNN_OK;
}

edgecnn_status edgecnn_open_in(const runtime *in, const char *folder, int32_t threads,
                               edgecnn_model **model) {
    if (model)
        *model = NULL;
    if (!model || !folder || !*folder || threads < 0 || threads > 1024)
        return edgecnn_fail(EDGECNN_BAD_ARGUMENT, "edgecnn_open needs a bundle's folder, from 0 to "
                                                  "1024 threads, and a place for the model.");
    edgecnn_model *m = calloc(1, sizeof *m);
    const edgecnn_status status = m ? start(m, in, folder, threads) : edgecnn_no_memory();
    if (status)
        edgecnn_close(m);
    else
        *model = m;
    return status;
}

edgecnn_status edgecnn_open(const char *folder, int32_t threads, edgecnn_model **model) {
    return edgecnn_open_in(NULL, folder, threads, model);
}

void edgecnn_close(edgecnn_model *m) {
    if (!m)
        return;
    if (m->session)
        m->started->stop(m);
    for (void *block = m->blocks, *earlier; block; block = earlier) {
        earlier = *(void **)block;
        free(block);
    }
    free(m->scratch);
    free(m);
}

const edgecnn_model_info *edgecnn_model_describe(const edgecnn_model *m) {
    return m ? &m->info : NULL;
}

const char *edgecnn_model_label(const edgecnn_model *m, int32_t index) {
    return m && index >= 0 && index < m->info.classes ? m->labels[index] : "";
}
