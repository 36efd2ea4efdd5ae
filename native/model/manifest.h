/* What the files that read manifest.json share. docs/bundle.md explains each key. */
#ifndef EDGECNN_MANIFEST_H
#define EDGECNN_MANIFEST_H

#include "json.h"

#include <float.h>
#include <math.h>

#define get edgecnn_json_get
#define first edgecnn_json_first
#define next edgecnn_json_next
#define is edgecnn_json_is

/* After a fault, reading goes on with harmless values. Only the first fault is reported. */
typedef struct {
    edgecnn_model *model;
    edgecnn_status status;
} reader;

static inline void demand(reader *r, bool holds, const char *key) {
    if (!holds && !r->status)
        r->status = edgecnn_fail(EDGECNN_BAD_BUNDLE,
                                 "'%s/manifest.json' is damaged: '%s' is missing or wrong. %s",
                                 r->model->folder, key, RESTORE);
}

static inline void *keep(reader *r, size_t count, size_t size) {
    void *memory = r->status ? NULL : edgecnn_keep(r->model, count, size);
    if (!memory && !r->status)
        r->status = edgecnn_no_memory();
    return memory;
}

static inline double as_real(reader *r, json value, const char *key) {
    double number = 1;
    const bool fits = edgecnn_json_number(value, &number) && fabs(number) <= (double)FLT_MAX;
    demand(r, fits, key);
    return fits ? number : 1;
}

static inline int32_t as_whole(reader *r, json value, const char *key, int32_t low, int32_t high) {
    const double number = as_real(r, value, key);
    const bool fits = number >= low && number <= high && number == (int32_t)number;
    demand(r, fits, key);
    return fits ? (int32_t)number : low;
}

static inline const char *as_text(reader *r, json value, const char *key) {
    demand(r, value && *value == '"', key);
    char *text = r->status ? NULL : keep(r, edgecnn_json_string(value, NULL), 1);
    if (text)
        edgecnn_json_string(value, text);
    return text ? text : "";
}

static inline double real(reader *r, json object, const char *key) {
    return as_real(r, get(object, key), key);
}

static inline int32_t whole(reader *r, json object, const char *key, int32_t low, int32_t high) {
    return as_whole(r, get(object, key), key, low, high);
}

static inline const char *text(reader *r, json object, const char *key) {
    return as_text(r, get(object, key), key);
}

static inline bool truth(reader *r, json object, const char *key) {
    const json value = get(object, key);
    demand(r, value && (*value == 't' || *value == 'f'), key);
    return value && *value == 't';
}

static inline json list(reader *r, json object, const char *key) {
    const json value = get(object, key);
    demand(r, !value || *value == '[', key);
    return r->status ? NULL : value;
}

/* A start, a stop and a step along an axis of that size. */
static inline span read_span(reader *r, json items, int32_t size) {
    const json start = first(items), stop = next(start);
    span s = {as_whole(r, start, "spans", 0, size - 1), 0, 0};
    s.stop = as_whole(r, stop, "spans", s.start + 1, size);
    s.step = as_whole(r, next(stop), "spans", 1, size);
    return s;
}

/* The value's place among `names`, from 1 on, or else 0. */
static inline int32_t place_of(json value, const char *const *names) {
    for (int32_t i = 0; names[i]; i++)
        if (is(value, names[i]))
            return i + 1;
    return 0;
}

/* Checks the format. For an older one, it frees the text and gives one in today's. */
void edgecnn_migrate(reader *r, char **content, size_t *size);

void edgecnn_read_shape(reader *r, json object, bool channels_last, edgecnn_model_tensor *shown);
void edgecnn_read_tensors(reader *r, json manifest);
/* What the check of the reference outputs needs. The tensors must have been read. */
void edgecnn_read_verification(reader *r, json manifest);
void edgecnn_read_source_outputs(reader *r, json manifest); /* after both of those */
void edgecnn_read_head(reader *r, json manifest);

#endif
