/* From a manifest of format 1 or 2 to one of today's. No other file of the runner knows of them.
 * A key is replaced by adding it again at the end of its object. */
#include "manifest.h"

#define FORMAT 3

/* Formats 1 and 2 list a struct's members without names, in the order of these blanks. */
#define OUTPUT                                                                                     \
    "{'head':#,'classes':#,'boxes':#,'rows':#,'columns':#,'type':#,'scale':#,"                     \
    "'box_scale':#,'zero_point':#}"
#define VIEW                                                                                       \
    "{'tensor':#,'channels':#,'start':#,'item_step':#,'channel_step':#,'type':#,"                  \
    "'scale':#,'zero_point':#}"
#define MAP "{'values':" VIEW ",'width':#,'height':#}"
#define OBJECTS                                                                                    \
    "{'items':#,'candidates':#,'flags':#,'boxes':" VIEW ",'scores':" VIEW ",'objectness':" VIEW    \
    ",'classes':" VIEW ",'x':" VIEW ",'y':" VIEW ",'visibility':" VIEW ",'coefficients':" VIEW     \
    ",'prototypes':" MAP ",'grids':{'stride':#,'priors':#,'sizes':"                                \
    "[#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#,#]}}"

static void write_head(reader *r, FILE *to, json name, json members) {
    static const char *const names[] = {"edgecnn_output", "edgecnn_objects", "edgecnn_segmentation",
                                        "edgecnn_view", NULL};
    static const char *const forms[] = {OUTPUT, OBJECTS, "{'map':" MAP ",'threshold':#}", VIEW};
    const int32_t place = place_of(name, names);
    demand(r, place, "struct");
    if (!place)
        return;
    fprintf(to, ",\"c_head\":{\"struct\":\"%s\",\"members\":", names[place - 1]);
    json member = first(members);
    const char *at = forms[place - 1];
    for (; *at && (*at != '#' || member); at++)
        if (*at == '#') {
            fwrite(member, 1, edgecnn_json_size(member), to);
            member = next(member);
        } else
            fputc(*at == '\'' ? '"' : *at, to);
    demand(r, !*at && !member, "members");
    fputc('}', to);
}

/* The first release wrote no `c_head`. Its kinds are in the order of edgecnn.h's constants. */
static void write_first_head(reader *r, FILE *to, json head, json y) {
    static const char *const kinds[] = {"classifier", "yolov1", "yolov1-darknet", "yolov8", NULL};
    const int32_t place = place_of(get(head, "kind"), kinds);
    if (!place)
        return;
    const int32_t code = EDGECNN_SCORES + (place == 1 && !truth(r, head, "softmax") ? 0 : place);
    const json grid = first(list(r, head, "grid")), fields = first(list(r, y, "fields"));
    const json items = next(next(first(get(y, "shape"))));
    const bool int8 = get(y, "scale");
    const float scale = int8 ? (float)real(r, y, "scale") : 1;
    float first_scale = scale, last_scale = scale;
    for (json field = fields; int8 && field; field = next(field)) {
        last_scale = scale * (float)real(r, field, "gain");
        first_scale = field == fields ? last_scale : first_scale;
    }
    char members[512]; /* with no decimal point, which the program's locale may change */
    snprintf(members, sizeof members, "[%d,%.0f,%.0f,%.0f,%.0f,%d,%.0fe-50,%.0fe-50,%.0f]",
             (int)code, real(r, head, "classes"),
             as_real(r, code == EDGECNN_YOLOV8 ? items : get(head, "boxes"), "boxes"),
             grid ? as_real(r, grid, "grid") : 0, grid ? as_real(r, next(grid), "grid") : 0,
             int8 ? EDGECNN_INT8 : EDGECNN_FLOAT32, last_scale * 1e50, first_scale * 1e50,
             real(r, y, "zero_point"));
    demand(r, isfinite(first_scale) && isfinite(last_scale), "gain");
    if (!r->status)
        write_head(r, to, "\"edgecnn_output\"", members);
}

/* Nor did it write `parts`. It judged an output by its fields. */
static void write_outputs(reader *r, FILE *to, json outputs) {
    fputs(",\"outputs\":[", to);
    for (json y = first(outputs); y; y = next(y)) {
        const json fields = first(get(y, "parts")) ? NULL : first(list(r, y, "fields"));
        fwrite(y, 1, edgecnn_json_size(y) - !!fields, to);
        if (fields)
            fprintf(to, ",\"channel_axis\":%.0f,\"parts\":[", real(r, y, "field_axis"));
        for (json field = fields; field; field = next(field))
            fprintf(to, "{\"spans\":[[%.0f,%.0f,1]],\"scores\":false,\"guessed\":true}%s",
                    real(r, field, "start"), real(r, field, "stop"), next(field) ? "," : "]}");
        fputs(next(y) ? "," : "", to);
    }
    fputc(']', to);
}

static void write_member(reader *r, FILE *to, const char *key, json value) {
    demand(r, value, key);
    fprintf(to, "\"%s\":%.*s,", key, value ? (int)edgecnn_json_size(value) : 0, value ? value : "");
}

/* An int8 file held an output whole, with each of its `fields` divided by a `gain`. */
static void write_source_outputs(reader *r, FILE *to, json outputs) {
    fputs(",\"source_outputs\":[", to);
    int index = 0;
    for (json y = first(outputs); y; y = next(y), index++) {
        const json fields = get(y, "scale") ? first(list(r, y, "fields")) : NULL;
        fputc('{', to);
        write_member(r, to, "name", get(y, "name"));
        write_member(r, to, "shape", get(y, "shape"));
        const double axis = fields ? real(r, y, "field_axis") : 0;
        fprintf(to, "\"axis\":%.0f,\"pieces\":[", axis);
        if (!fields)
            fprintf(to, "{\"tensor\":%d}", index);
        for (json field = fields; field; field = next(field)) {
            fputc('{', to);
            write_member(r, to, "factor", get(field, "gain"));
            fprintf(to, "\"tensor\":%d,\"axis\":%.0f,\"spans\":[[%.0f,%.0f,1]]}%s", index, axis,
                    real(r, field, "start"), real(r, field, "stop"), next(field) ? "," : "");
        }
        fputs(next(y) ? "]}," : "]}", to);
    }
    fputc(']', to);
}

void edgecnn_migrate(reader *r, char **content, size_t *size) {
    const json manifest = edgecnn_json_document(*content, *size);
    const int32_t format = manifest ? whole(r, manifest, "format", 1, INT32_MAX) : FORMAT;
    if (format > FORMAT)
        r->status = edgecnn_fail(EDGECNN_NEWER_BUNDLE,
                                 "'%s' has bundle format %d, and this edgecnn reads up to %d. "
                                 "Upgrade edgecnn.",
                                 r->model->folder, (int)format, FORMAT);
    if (r->status || format == FORMAT)
        return;
    /* Those releases put no hashes beside an engine. Then only the reference outputs check it. */
    r->model->engine_hashes_optional = true;

    char *today = NULL;
    FILE *to = open_memstream(&today, size);
    if (!to) {
        r->status = edgecnn_no_memory();
        return;
    }
    const json head = get(manifest, "c_head"), outputs = list(r, manifest, "outputs");
    fwrite(manifest, 1, edgecnn_json_size(manifest) - 1, to);
    write_outputs(r, to, outputs);
    write_source_outputs(r, to, outputs);
    if (head)
        write_head(r, to, get(head, "struct"), list(r, head, "members"));
    else
        write_first_head(r, to, get(manifest, "head"), first(outputs));
    fputc('}', to);
    if (ferror(to) | fclose(to) || !today)
        r->status = edgecnn_no_memory();
    free(*content);
    *content = today;
}
