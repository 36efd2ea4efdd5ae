/* An external delegate of TFLite in LiteRT, which takes one only as an accelerator. */
#include "runner.h"

#include <dlfcn.h>

enum { CPU = 1, ALLOWS_DYNAMIC_TENSORS = 1, TURNS = 3 };

/* The starts of TfLiteIntArray and of TfLiteContext, and all of TfLiteDelegate. */
typedef struct {
    int count, items[];
} numbers;

typedef struct context {
    size_t tensors;
    int (*plan)(struct context *, numbers **);
} context;

typedef struct delegate {
    void *data;
    int (*prepare)(context *, struct delegate *);
    void *buffer_functions[3];
    int64_t flags;
    void *builder;
} delegate;

#define FUNCTIONS(X)                                                                               \
    X(CreateAccelerator, void **)                                                                  \
    X(SetAcceleratorGetName, void *, int (*)(void *, const char **))                               \
    X(SetAcceleratorGetHardwareSupport, void *, int (*)(void *, int *))                            \
    X(SetDelegateFunction, void *, int (*)(void *, void *, void *, void *, void **))               \
    X(RegisterAccelerator, void *, void *, void *, void (*)(void *))                               \
    X(WrapDelegate, void *, void (*)(void *), void **)

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define SYMBOL(name, ...) {"LiteRt" #name, &d->name},

struct delegation {
    FUNCTIONS(MEMBER)
    void *(*create)(char **, char **, size_t, void (*)(const char *));
    void (*destroy)(void *);
    void *theirs;
    delegate counter; /* which takes nothing, and has a turn before theirs and one after it */
    int turn;
    edgecnn_model_info *info;
};

/* LiteRT gives its callbacks nothing of ours. */
static __thread delegation *current;

static int count(context *graph, delegate *counter) {
    const delegation *d = counter->data;
    numbers *plan;
    if (graph->plan(graph, &plan))
        return 1;
    if (d->turn == 1)
        d->info->operators = plan->count;
    d->info->delegated = d->info->operators;
    for (int i = 0; i < plan->count; i++) /* a delegate's own nodes get the next numbers */
        d->info->delegated -= plan->items[i] < d->info->operators;
    return 0;
}

static void leave(void *data) { (void)data; }

static int give_name(void *accelerator, const char **name) {
    (void)accelerator;
    *name = "delegate";
    return 0;
}

static int give_hardware(void *accelerator, int *hardware) {
    (void)accelerator;
    *hardware = CPU; /* so that the CPU's kernels may compute the rest */
    return 0;
}

static int give_delegate(void *litert, void *environment, void *accelerator, void *options,
                         void **wrapped) {
    (void)litert, (void)environment, (void)accelerator, (void)options;
    void *chosen = ++current->turn == 2 ? current->theirs : &current->counter;
    return current->WrapDelegate(chosen, leave, wrapped);
}

static edgecnn_status unusable(const edgecnn_model *m, const char *reason) {
    return edgecnn_fail(EDGECNN_NO_RUNTIME,
                        "The delegate '%s' cannot be loaded: %s. Install it, or set "
                        "EDGECNN_DELEGATE to its path.",
                        m->info.delegate, reason);
}

static __thread char complaint[512];

static void note(const char *text) { snprintf(complaint, sizeof complaint, "%s", text); }

static edgecnn_status open_library(const edgecnn_model *m, delegation *d) {
    void *handle = dlopen(m->info.delegate, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return unusable(m, dlerror());
    void *create = dlsym(handle, "tflite_plugin_create_delegate");
    void *destroy = dlsym(handle, "tflite_plugin_destroy_delegate");
    if (!create || !destroy)
        return unusable(m, "it is no external delegate of TFLite");
    memcpy(&d->create, &create, sizeof create);
    memcpy(&d->destroy, &destroy, sizeof destroy);
    note("it gave no reason");
    d->theirs = d->create(NULL, NULL, 0, note);
    return d->theirs ? EDGECNN_OK : unusable(m, complaint);
}

edgecnn_status edgecnn_add_delegate(edgecnn_model *m, const library *litert, void *environment,
                                    delegation **added) {
    delegation *d = *added = current = edgecnn_keep(m, 1, sizeof *d);
    if (!d)
        return edgecnn_no_memory();
    const symbol symbols[] = {FUNCTIONS(SYMBOL)};
    TRY(edgecnn_load(litert, symbols, COUNT(symbols), NULL));
    TRY(open_library(m, d));
    d->info = &m->info;
    d->counter = (delegate){.data = d, .prepare = count, .flags = ALLOWS_DYNAMIC_TENSORS};
    for (int i = 0; i < TURNS; i++) {
        void *accelerator;
        if (d->CreateAccelerator(&accelerator) ||
            d->SetAcceleratorGetName(accelerator, give_name) ||
            d->SetAcceleratorGetHardwareSupport(accelerator, give_hardware) ||
            d->SetDelegateFunction(accelerator, give_delegate) ||
            d->RegisterAccelerator(environment, accelerator, NULL, leave))
            return unusable(m, "LiteRT does not take it");
    }
    return EDGECNN_OK;
}

void edgecnn_free_delegate(delegation *d) {
    if (d && d->theirs)
        d->destroy(d->theirs);
}
