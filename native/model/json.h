/* Reading JSON in place. A value is the address of its first character, or NULL if it is absent.
 * All functions but the first take values within a document that json_document accepted. */
#ifndef EDGECNN_JSON_H
#define EDGECNN_JSON_H

#include "runner.h"

typedef const char *json;

/* NULL unless the text is one valid value. A zero must follow the text. */
json edgecnn_json_document(const char *text, size_t size);

/* An array's items, or an object's keys and values in turn. */
json edgecnn_json_first(json container);
json edgecnn_json_next(json item);
size_t edgecnn_json_count(json container);

/* The bytes of its text. */
size_t edgecnn_json_size(json value);

/* A member that is null counts as absent. Of two with one key, the last counts. */
json edgecnn_json_get(json object, const char *key);

/* Whether it is this string, which must need no escapes. */
bool edgecnn_json_is(json value, const char *text);

/* False unless it is a finite number. */
bool edgecnn_json_number(json value, double *number);

/* Writes a string as UTF-8, unless `text` is NULL. Gives the bytes for that and a final zero. */
size_t edgecnn_json_string(json value, char *text);

#endif
