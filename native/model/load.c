/* Finding a runtime's library. docs/integration.md lists the places in their order. */
#include "runner.h"

#include <dlfcn.h>
#include <glob.h>

typedef struct {
    const library *wanted;
    const symbol *symbols;
    size_t count;
    void *handle;
    char fault[1024]; /* of the first copy that was there, and would not do */
} search;

static void try_file(search *s, const char *file) {
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    const char *reason = handle ? NULL : dlerror();
    if (!handle && strchr(file, '/') && !*s->fault)
        snprintf(s->fault, sizeof s->fault, "cannot be loaded: %s", reason);
    for (size_t i = 0; handle && i < s->count; i++) {
        void *address = dlsym(handle, s->symbols[i].name);
        memcpy(s->symbols[i].pointer, &address, sizeof address);
        if (address)
            continue;
        if (!*s->fault)
            snprintf(s->fault, sizeof s->fault,
                     "is of a version that edgecnn does not know: '%.800s' lacks %s", file,
                     s->symbols[i].name);
        return; /* with the library still loaded: LiteRT crashes at the exit if it is closed */
    }
    s->handle = handle;
}

/* The first `length` bytes of `folder` are taken as they are, and `below` as a pattern. */
static bool find_files(const char *folder, size_t length, const char *below, const char *name,
                       glob_t *found) {
    char pattern[3 * LONGEST_PATH], *end = pattern;
    if (length > LONGEST_PATH)
        return false;
    for (size_t i = 0; i < length; *end++ = folder[i++])
        if (strchr("\\*?[", folder[i]))
            *end++ = '\\';
    snprintf(end, LONGEST_PATH, "%s/%s*", below, name);
    return !glob(pattern, 0, NULL, found);
}

static void load_needs(const library *wanted, const char *file) {
    glob_t found;
    for (size_t i = 0; i < COUNT(wanted->needs) && wanted->needs[i]; i++)
        if (find_files(file, (size_t)(strrchr(file, '/') - file), "", wanted->needs[i], &found)) {
            dlopen(found.gl_pathv[0], RTLD_NOW | RTLD_LOCAL);
            globfree(&found);
        }
}

static void try_folder(search *s, const char *folder, size_t length, const char *below) {
    const char *const *names = s->wanted->names;
    glob_t found;
    if (s->handle || !find_files(folder, length, below, names[names[1] != NULL], &found))
        return;
    for (size_t i = found.gl_pathc; i > 0 && !s->handle; i--) {
        load_needs(s->wanted, found.gl_pathv[i - 1]);
        try_file(s, found.gl_pathv[i - 1]);
    }
    globfree(&found);
}

/* `to_packages` leads from `folder` to a Python's site-packages. */
static void try_packages(search *s, const char *folder, size_t length, const char *to_packages) {
    char below[256];
    snprintf(below, sizeof below, "%s/%s", to_packages, s->wanted->package);
    try_folder(s, folder, length, below);
}

/* Each folder of a list such as PATH, and then `below`, may be the root of an installation. */
static void try_roots(search *s, const char *folders, const char *below) {
    char packages[128], libraries[128];
    snprintf(packages, sizeof packages, "%s/lib*/python3*/*-packages", below);
    snprintf(libraries, sizeof libraries, "%s/lib", below);
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        if (*folders != '/') /* which would depend on the current folder */
            continue;
        try_packages(s, folders, length, packages);
        try_folder(s, folders, length, libraries);
    }
}

static void try_own_packages(search *s) {
    static const char here = 0;
    Dl_info own;
    const char *tail = dladdr(&here, &own) ? strstr(own.dli_fname, "/edgecnn/sdk/") : NULL;
    if (tail)
        try_packages(s, own.dli_fname, (size_t)(tail - own.dli_fname), "");
}

edgecnn_status edgecnn_load(const library *wanted, const symbol *symbols, size_t count,
                            void **handle) {
    search s = {wanted, symbols, count, NULL, ""};
    const char *given = secure_getenv("EDGECNN_RUNTIME_PATH");
    if (given && *given) {
        try_folder(&s, given, strlen(given), "");
        try_packages(&s, given, strlen(given), "");
        if (!*s.fault)
            snprintf(s.fault, sizeof s.fault, "is not in EDGECNN_RUNTIME_PATH, '%.800s'", given);
    } else {
        try_own_packages(&s);
        for (size_t i = 0; i < COUNT(wanted->names) && wanted->names[i] && !s.handle; i++)
            try_file(&s, wanted->names[i]);
        try_roots(&s, secure_getenv("VIRTUAL_ENV"), "");
        try_roots(&s, secure_getenv("CONDA_PREFIX"), "");
        try_roots(&s, secure_getenv("PATH"), "/..");
        try_roots(&s, secure_getenv("HOME"), "/.edgecnn-venv");
        try_roots(&s, secure_getenv("HOME"), "/.local");
        try_roots(&s, "/usr/local:/usr", "");
    }
    if (handle)
        *handle = s.handle;
    if (s.handle)
        return EDGECNN_OK;
    return edgecnn_fail(EDGECNN_NO_RUNTIME, "%s %s. %s", wanted->title,
                        *s.fault ? s.fault : "is not installed", wanted->advice);
}
