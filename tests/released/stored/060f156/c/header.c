/* Prints what the library makes of a bundle's reference outputs, for a frame of 90 x 60. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { WIDTH = 90, HEIGHT = 60, MOST = 1000 };
static char scratch[1 << 20];

static void check(edgecnn_status status) {
    if (status != EDGECNN_OK) {
        fputs(edgecnn_status_text(status), stderr);
        exit(1);
    }
}

#if MODEL_HAS_OBJECTS
static void answer(const edgecnn_tensor *outputs) {
    static edgecnn_detection found[MOST];
    static int32_t items[MOST];
    size_t count;
    check(edgecnn_find_objects(&model_input, WIDTH, HEIGHT, &model_objects, outputs, MODEL_OUTPUTS,
                               &model_detect_options, found, items, MOST, &count, scratch,
                               sizeof scratch));
    for (size_t i = 0; i < count; i++) {
        const edgecnn_box box = found[i].box;
        printf("%.9g %.9g %.9g %.9g %d %.9g\n", box.x1, box.y1, box.x2, box.y2, found[i].index,
               found[i].score);
        if (model_objects.x.channels) {
            edgecnn_keypoint points[MOST];
            check(edgecnn_keypoints(&model_input, WIDTH, HEIGHT, &model_objects, outputs,
                                    MODEL_OUTPUTS, items[i], points, MOST));
            for (int n = 0; n < model_objects.x.channels; n++)
                printf("%.9g %.9g %.9g\n", points[n].x, points[n].y, points[n].score);
        }
        if (model_objects.coefficients.channels) {
            uint8_t mask[WIDTH * HEIGHT] = {0};
            check(edgecnn_mask(&model_input, WIDTH, HEIGHT, &model_objects, outputs, MODEL_OUTPUTS,
                               items[i], 1, mask, sizeof mask, scratch, sizeof scratch));
            for (int n = 0; n < WIDTH * HEIGHT; n++)
                printf("%d\n", mask[n]);
        }
    }
}
#elif MODEL_HAS_SEGMENTATION
static void answer(const edgecnn_tensor *outputs) {
    static uint16_t classes[WIDTH * HEIGHT];
    check(edgecnn_segment(&model_input, WIDTH, HEIGHT, &model_segmentation, outputs, MODEL_OUTPUTS,
                          classes, WIDTH * HEIGHT, scratch, sizeof scratch));
    for (int n = 0; n < WIDTH * HEIGHT; n++)
        printf("%d\n", classes[n]);
}
#elif MODEL_HAS_EMBEDDING
static void answer(const edgecnn_tensor *outputs) {
    float vector[MOST];
    (void)scratch;
    check(edgecnn_embed(&model_embedding, outputs, MODEL_OUTPUTS, vector, MOST));
    for (int n = 0; n < model_embedding.channels; n++)
        printf("%.9g\n", vector[n]);
}
#endif

int main(int count, char **files) {
    static int64_t stored[MODEL_OUTPUTS][MOST];
    edgecnn_tensor outputs[MODEL_OUTPUTS];
    for (int n = 0; n < MODEL_OUTPUTS; n++) {
        FILE *file = n + 1 < count ? fopen(files[n + 1], "rb") : NULL;
        if (!file)
            return 1;
        outputs[n].data = stored[n];
        outputs[n].size = fread(stored[n], 1, sizeof stored[n], file);
        fclose(file);
    }
    answer(outputs);
    return 0;
}
