/* A real external delegate of TFLite, which computes int8 LOGISTIC. It appends a byte to the file
 * DELEGATE_LOG for each that it runs. With -DWRONG its answers are wrong, and with -DNO_DEVICE it
 * does not start. The structs are the starts of those in TFLite's common.h. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { LOGISTIC = 14, INT8 = 9 };

typedef struct {
    int count, items[];
} numbers;

typedef struct {
    int type;
    int8_t *data;
    numbers *sizes;
    float scale;
    int32_t zero_point;
    int allocation;
    size_t bytes;
    const void *others[3];
    int32_t handle;
    char flags[2];
    const void *more[4];
} tensor;

typedef struct {
    numbers *inputs, *outputs;
} node;

typedef struct context context;

typedef struct {
    void *init, *release, *prepare;
    int (*invoke)(context *, node *);
    void *profiling;
    int32_t code;
    const char *name;
    int version;
    void *external, *asynchronous;
    uint64_t in_place;
} registration;

typedef struct delegate {
    void *data;
    int (*prepare)(context *, struct delegate *);
    void *buffer_functions[3];
    int64_t flags;
    void *builder;
} delegate;

struct context {
    size_t tensor_count;
    int (*plan)(context *, numbers **);
    tensor *tensors;
    void *others[4];
    int (*look_up)(context *, int, node **, registration **);
    int (*replace)(context *, registration, const numbers *, delegate *);
};

static int invoke(context *graph, node *one) {
    const tensor *x = &graph->tensors[one->inputs->items[0]];
    const tensor *y = &graph->tensors[one->outputs->items[0]];
    for (size_t i = 0; i < x->bytes; i++) {
        float real = (float)(x->data[i] - x->zero_point) * x->scale;
#ifdef WRONG
        real = -real;
#endif
        const float steps = rintf(1 / (1 + expf(-real)) / y->scale) + (float)y->zero_point;
        y->data[i] = (int8_t)fminf(steps, 127);
    }
    FILE *log = getenv("DELEGATE_LOG") ? fopen(getenv("DELEGATE_LOG"), "a") : NULL;
    return log && (fputc('x', log) < 0 || fclose(log));
}

/* One at a time, so that each part is one operator. */
static int prepare(context *graph, delegate *self) {
    numbers *plan, *chosen = malloc(sizeof *chosen + sizeof(int));
    int status = graph->plan(graph, &plan);
    for (int i = 0, count = plan->count; i < count && !status; i++) {
        node *one;
        registration *kind, ours = {.invoke = invoke, .name = "sigmoid", .version = 1};
        graph->look_up(graph, i, &one, &kind);
        if (kind->code != LOGISTIC || graph->tensors[one->inputs->items[0]].type != INT8)
            continue;
        chosen->count = 1;
        chosen->items[0] = i;
        status = graph->replace(graph, ours, chosen, self);
    }
    free(chosen);
    return status;
}

delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                        void (*report)(const char *)) {
#ifdef NO_DEVICE
    report("no device");
    return NULL;
#endif
    delegate *made = calloc(1, sizeof *made);
    made->prepare = prepare;
    return made;
}

void tflite_plugin_destroy_delegate(delegate *made) { free(made); }
