/* runner BUNDLE: prints as JSON what the bundle is, and its answers for what is on standard input.
 * That is a frame of 32 x 32 in RGB, one in 16-bit grey, or floats that fill the inputs in turn.
 * On a failure, it prints the status alone. */
#include <edgecnn_model.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 32, PIXELS = SIDE * SIDE, MOST = 4096 };
static edgecnn_model *model;
static const edgecnn_model_info *info;
static float values[MOST];

static void check(edgecnn_status status) {
    if (!status)
        return;
    fprintf(stderr, "%s\n", edgecnn_model_error());
    printf("{\"status\": %d}\n", (int)status);
    exit(0);
}

static const char *comma(size_t index) { return index ? ", " : ""; }

static void show(const float *numbers, size_t count) {
    printf("[");
    for (size_t i = 0; i < count; i++)
        printf("%s%.5f", comma(i), numbers[i]);
    printf("]");
}

/* The share of the frame that has that value, and its centre as shares of the sides. */
static void show_area(const uint16_t *pixels, int value) {
    float count = 0, x = 0, y = 0;
    for (int i = 0; i < PIXELS; i++)
        if (pixels[i] == value)
            count++, x += i % SIDE, y += i / SIDE;
    const float side = SIDE * (count ? count : 1), area[] = {count / PIXELS, x / side, y / side};
    show(area, 3);
}

static void describe(const char *key,
                     const edgecnn_model_tensor *(*tensor)(const edgecnn_model *, int32_t)) {
    const edgecnn_model_tensor *t;
    printf(", \"%s\": [", key);
    for (int32_t i = 0; (t = tensor(model, i)); i++) {
        printf("%s\"%s %s, %zu values in %zu bytes,", comma(i), t->name, t->type, t->count, t->size);
        for (int32_t axis = 0; axis < t->rank; axis++)
            printf(" %d", (int)t->shape[axis]);
        printf("%s\"", t->channels_last ? ", channels last" : "");
    }
    printf("]");
}

static void classify(const edgecnn_frame *frame) {
    edgecnn_prediction best[5];
    size_t found;
    check(edgecnn_model_classify(model, frame, best, 5, &found));
    for (size_t i = 0; i < found; i++)
        printf("%s{\"label\": \"%s\", \"score\": %.5f}", comma(i),
               edgecnn_model_label(model, best[i].index), best[i].score);
}

static void detect(const edgecnn_frame *frame) {
    edgecnn_detection best[100];
    size_t found;
    check(edgecnn_model_detect(model, frame, NULL, best, 100, &found));
    for (size_t i = 0; i < found; i++) {
        const float box[] = {best[i].box.x1, best[i].box.y1, best[i].box.x2, best[i].box.y2};
        printf("%s{\"label\": \"%s\", \"score\": %.5f, \"box\": ", comma(i),
               edgecnn_model_label(model, best[i].index), best[i].score);
        show(box, 4);
        if (info->keypoints) {
            edgecnn_keypoint points[17];
            check(edgecnn_model_keypoints(model, i, points, 17));
            printf(", \"keypoints\": [");
            for (int32_t k = 0; k < info->keypoints; k++)
                printf("%s[%.5f, %.5f, %.5f]", comma(k), points[k].x, points[k].y, points[k].score);
            printf("]");
        }
        if (info->has_masks) {
            uint8_t mask[PIXELS] = {0};
            uint16_t wide[PIXELS];
            check(edgecnn_model_mask(model, i, 1, mask, sizeof mask));
            for (int p = 0; p < PIXELS; p++)
                wide[p] = mask[p];
            printf(", \"mask\": ");
            show_area(wide, 1);
        }
        printf("}");
    }
}

static void segment(const edgecnn_frame *frame) {
    uint16_t classes[PIXELS];
    check(edgecnn_model_segment(model, frame, classes, PIXELS));
    for (int32_t i = 0; i < info->classes; i++) {
        printf("%s{\"label\": \"%s\", \"mask\": ", comma(i), edgecnn_model_label(model, i));
        show_area(classes, i);
        printf("}");
    }
}

static void embed(const edgecnn_frame *frame) {
    check(edgecnn_model_embed(model, frame, values, MOST));
    show(values, info->vector_size);
}

static void run(const edgecnn_frame *frame) {
    check(edgecnn_model_run(model, frame));
    for (int32_t i = 0; i < info->outputs; i++) {
        check(edgecnn_model_read(model, i, values, edgecnn_model_output(model, i)->count));
        printf("%s", comma(i));
        show(values, edgecnn_model_output(model, i)->count);
    }
}

int main(int argc, char **argv) {
    static void (*const answer[])(const edgecnn_frame *) = {run, classify, detect, segment, embed};
    static float given[MOST];
    const size_t stride = fread(given, 1, sizeof given, stdin) / SIDE;
    const edgecnn_frame frame = {(const uint8_t *)given, SIDE, SIDE, stride,
                                 stride == 3 * SIDE ? EDGECNN_RGB : EDGECNN_GREY16};
    check(edgecnn_open(argv[argc - 1], 1, &model));
    info = edgecnn_model_describe(model);
    const float *next = given;
    for (int32_t i = 0; !info->width && i < info->inputs; i++) {
        check(edgecnn_model_write(model, i, next, edgecnn_model_input(model, i)->count));
        next += edgecnn_model_input(model, i)->count;
    }
    printf("{\"name\": \"%s\", \"runtime\": \"%s\", \"task\": %d, \"size\": [%d, %d]", info->name,
           info->runtime, (int)info->task, (int)info->width, (int)info->height);
    describe("inputs", edgecnn_model_input);
    describe("outputs", edgecnn_model_output);
    printf(", \"answers\": [");
    answer[info->task](info->width ? &frame : NULL);
    printf("]}\n");
    edgecnn_close(model);
    return 0;
}
