/* Reading a bundle's files. */
#include "sha256.h"

#include <errno.h>
#include <sys/stat.h>

edgecnn_status edgecnn_path(const edgecnn_model *m, const char *name, char path[LONGEST_PATH]) {
    if (strchr(name, '/'))
        return edgecnn_fail(EDGECNN_BAD_BUNDLE, "The manifest of '%s' names '%s', outside it. %s",
                            m->folder, name, RESTORE);
    if (snprintf(path, LONGEST_PATH, "%s/%s", m->folder, name) >= LONGEST_PATH)
        return edgecnn_fail(EDGECNN_BAD_BUNDLE, "A path in the bundle is too long. Move it.");
    return EDGECNN_OK;
}

static edgecnn_status open_file(const edgecnn_model *m, const char *name, FILE **file,
                                uint64_t *size) {
    char path[LONGEST_PATH];
    struct stat facts;
    TRY(edgecnn_path(m, name, path));
    errno = EINVAL; /* for a pipe, which would block, or a folder */
    if (stat(path, &facts) || !S_ISREG(facts.st_mode) || !(*file = fopen(path, "rbe")))
        return edgecnn_fail(EDGECNN_BAD_BUNDLE,
                            "Cannot read '%s': %s. Give the whole folder that `edgecnn export` "
                            "wrote.",
                            path, strerror(errno));
    *size = (uint64_t)facts.st_size;
    return EDGECNN_OK;
}

static edgecnn_status damaged(const edgecnn_model *m, const char *name, const char *fault) {
    return edgecnn_fail(EDGECNN_BAD_BUNDLE, "'%s/%s' is damaged: %s. %s", m->folder, name, fault,
                        RESTORE);
}

edgecnn_status edgecnn_read_file(const edgecnn_model *m, const char *name, size_t most,
                                 char **content, size_t *size) {
    FILE *file = NULL;
    uint64_t length = 0;
    void *memory;
    TRY(open_file(m, name, &file, &length));
    if (length >= most ||
        posix_memalign(&memory, TENSOR_ALIGNMENT, (size_t)length + TENSOR_ALIGNMENT))
        memory = NULL;
    if ((*content = memory)) {
        *size = fread(*content, 1, (size_t)length, file);
        memset(*content + *size, 0, TENSOR_ALIGNMENT);
    }
    fclose(file);
    if (length >= most)
        return damaged(m, name, "it is too large");
    return *content ? EDGECNN_OK : edgecnn_no_memory();
}

static edgecnn_status changed(const edgecnn_model *m, const char *name) {
    return damaged(m, name, "its hash is not the manifest's");
}

edgecnn_status edgecnn_read_listed(const edgecnn_model *m, const char *name, char **content,
                                   size_t *size) {
    char digest[65];
    TRY(edgecnn_read_file(m, name, SIZE_MAX / 2, content, size));
    edgecnn_sha256(*content, *size, digest);
    for (size_t i = 0; i < m->file_count; i++)
        if (!strcmp(m->files[i].name, name) && !strcmp(m->files[i].sha256, digest))
            return EDGECNN_OK;
    free(*content);
    *content = NULL;
    return changed(m, name);
}

edgecnn_status edgecnn_check_hash(const edgecnn_model *m, const listed_file *listed) {
    FILE *file = NULL;
    uint64_t size;
    char digest[65];
    TRY(open_file(m, listed->name, &file, &size));
    const bool whole = edgecnn_sha256_file(file, digest) && !strcmp(digest, listed->sha256);
    fclose(file);
    return whole ? EDGECNN_OK : changed(m, listed->name);
}

edgecnn_status edgecnn_read_reference(const edgecnn_model *m, int32_t index, void *to) {
    char name[64] = "reference_input.bin", *content = NULL;
    if (index >= m->info.inputs)
        snprintf(name, sizeof name, "reference_output_%d.bin", (int)(index - m->info.inputs));
    else if (index)
        snprintf(name, sizeof name, "reference_input_%d.bin", (int)index);
    size_t size = 0;
    TRY(edgecnn_read_listed(m, name, &content, &size));
    const bool fits = size == m->tensors[index].shown.size;
    if (fits && to)
        memcpy(to, content, size);
    free(content);
    return fits ? EDGECNN_OK : edgecnn_unlike_manifest(m);
}
