/* Any string of bytes is a manifest. It is written into the folder that BUNDLE names, which must be
 * a copy. What opens must also take a frame. With RUNTIME set, it opens in its real runtime.
 *
 * libFuzzer feeds guided strings. Without that, main reads them from stdin, each after its length.
 */
#include "check.h"
#include <edgecnn_model.h>

edgecnn_status edgecnn_private_open(const char *folder, edgecnn_model **model);
edgecnn_status edgecnn_private_before(edgecnn_model *model, const edgecnn_frame *frame);
edgecnn_status edgecnn_private_after(edgecnn_model *model, void *room, size_t size);

static edgecnn_status last;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static uint8_t pixels[9 * 7 * 3];
    static float room[1 << 16];
    const edgecnn_frame frame = {pixels, 9, 7, 27, EDGECNN_RGB};
    const char *folder = getenv("BUNDLE");
    char path[4096];
    CHECK(folder && snprintf(path, sizeof path, "%s/manifest.json", folder) < (int)sizeof path);
    remove(path);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, size, file) == size && !fclose(file));

    edgecnn_model *model;
    last =
        getenv("RUNTIME") ? edgecnn_open(folder, 1, &model) : edgecnn_private_open(folder, &model);
    if (!last) {
        edgecnn_private_before(model, &frame);
        edgecnn_private_after(model, room, sizeof room);
        for (int32_t i = 0; i < edgecnn_model_describe(model)->outputs; i++)
            if (edgecnn_model_output(model, i)->count <= COUNT(room))
                edgecnn_model_read(model, i, room, edgecnn_model_output(model, i)->count);
    }
    edgecnn_close(model);
    return 0;
}

#ifndef WITH_LIBFUZZER
int main(void) {
    static uint8_t bytes[1 << 20];
    for (uint32_t size; fread(&size, sizeof size, 1, stdin); printf("%d\n", (int)last)) {
        CHECK(size <= sizeof bytes && fread(bytes, 1, size, stdin) == size);
        LLVMFuzzerTestOneInput(bytes, size);
    }
    return 0;
}
#endif
