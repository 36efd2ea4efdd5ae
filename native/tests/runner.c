/* runner BUNDLE FRAME WIDTH HEIGHT STRIDE FORMAT: prints any model's answers for a frame's bytes.
 * runner BUNDLE VALUES: the same for a file of floats, which fill its inputs in turn.
 *
 * It answers twice. Under AddressSanitizer, it says on stderr how often the second allocated.
 * If AFTER_OPENING is set, it runs that shell command before it answers. If REGION is set to
 * four numbers, the model sees only that part of the frame.
 */
#include "check.h"
#include <edgecnn_model.h>

enum { MOST = 1 << 22 };
static union {
    uint8_t bytes[MOST];
    float values[MOST];
} given;
static union {
    edgecnn_keypoint points[MOST / 4];
    uint8_t mask[MOST];
    uint16_t classes[MOST];
    float values[MOST];
} got;

static size_t allocations;
#ifdef __SANITIZE_ADDRESS__
int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t),
                                              void (*)(const void *));

static void count(const void *memory, size_t size) {
    (void)memory, (void)size;
    allocations++;
}

static void ignore(const void *memory) { (void)memory; }

__attribute__((constructor)) static void start_counting(void) {
    __sanitizer_install_malloc_and_free_hooks(count, ignore);
}
#endif

static edgecnn_model *model;
static int quiet;

static void check(edgecnn_status status) {
    if (!status)
        return;
    fprintf(stderr, "%s\n", edgecnn_model_error());
    edgecnn_close(model);
    exit(10 + status);
}

static void show(double value) {
    if (!quiet)
        printf("%.9g\n", value);
}

static void detect(const edgecnn_frame *frame, size_t pixels) {
    static edgecnn_detection boxes[1000];
    const edgecnn_model_info *info = edgecnn_model_describe(model);
    size_t found;
    check(edgecnn_model_detect(model, frame, NULL, boxes, COUNT(boxes), &found));
    for (size_t i = 0; i < found; i++) {
        const edgecnn_box box = boxes[i].box;
        show(box.x1), show(box.y1), show(box.x2), show(box.y2);
        show(boxes[i].index), show(boxes[i].score);
        if (info->keypoints)
            check(edgecnn_model_keypoints(model, i, got.points, COUNT(got.points)));
        for (int32_t k = 0; k < info->keypoints; k++)
            show(got.points[k].x), show(got.points[k].y), show(got.points[k].score);
        edgecnn_point corners[4];
        if (info->rotated)
            check(edgecnn_model_corners(model, i, corners));
        for (int k = 0; info->rotated && k < 4; k++)
            show(corners[k].x), show(corners[k].y);
        if (info->has_masks)
            check(edgecnn_model_mask(model, i, 1, memset(got.mask, 0, pixels), pixels));
        for (size_t p = 0; info->has_masks && p < pixels; p++)
            show(got.mask[p]);
    }
    CHECK(edgecnn_model_mask(model, found, 1, got.mask, pixels) ==
          (info->has_masks ? EDGECNN_BAD_ARGUMENT : EDGECNN_WRONG_HEAD));
}

static void run(const edgecnn_frame *frame) {
    const edgecnn_model_tensor *t;
    check(edgecnn_model_run(model, frame));
    for (int32_t i = 0; (t = edgecnn_model_output(model, i)); i++) {
        const int indices = !strcmp(t->type, "int64");
        if (!indices)
            check(edgecnn_model_read(model, i, got.values, t->count));
        for (size_t k = 0; k < t->count; k++)
            show(indices ? (double)((const int64_t *)t->data)[k] : got.values[k]);
    }
}

static void answer(const edgecnn_frame *frame) {
    const edgecnn_model_info *info = edgecnn_model_describe(model);
    const size_t pixels = frame ? (size_t)(frame->width * frame->height) : 0;
    const float *values = given.values;
    for (int32_t i = 0; !frame && i < info->inputs; i++) {
        check(edgecnn_model_write(model, i, values, edgecnn_model_input(model, i)->count));
        values += edgecnn_model_input(model, i)->count;
    }
    edgecnn_box part;
    if (getenv("REGION")) {
        CHECK(sscanf(getenv("REGION"), "%f %f %f %f", &part.x1, &part.y1, &part.x2, &part.y2) == 4);
        check(edgecnn_model_put_region(model, frame, part));
        frame = NULL;
    }
    const size_t bytes = (size_t)(info->image_width * info->image_height * info->image_channels);
    float score;
    edgecnn_prediction best[5];
    size_t found = 1;
    switch (info->task) {
    case EDGECNN_CLASSIFIES:
        check(edgecnn_model_classify(model, frame, best, COUNT(best), &found));
        for (size_t i = 0; i < found; i++)
            show(best[i].index), show(best[i].score);
        return;
    case EDGECNN_DETECTS:
        detect(frame, pixels);
        break;
    case EDGECNN_SEGMENTS:
        check(edgecnn_model_segment(model, frame, got.classes, pixels));
        for (size_t p = 0; p < pixels; p++)
            show(got.classes[p] == EDGECNN_UNSEEN ? -1 : got.classes[p]);
        break;
    case EDGECNN_EMBEDS:
        check(edgecnn_model_embed(model, frame, got.values, MOST));
        for (int32_t k = 0; k < info->vector_size; k++)
            show(got.values[k]);
        break;
    case EDGECNN_LOCATES:
        check(edgecnn_model_locate(model, frame, got.points, COUNT(got.points)));
        for (int32_t k = 0; k < info->keypoints; k++)
            show(got.points[k].x), show(got.points[k].y), show(got.points[k].score);
        break;
    case EDGECNN_READS_TEXT:
        check(edgecnn_model_read_text(model, frame, (char *)got.mask, MOST, &score));
        for (const uint8_t *byte = got.mask; *byte; byte++)
            show(*byte);
        show(score);
        CHECK(edgecnn_model_read_text(model, frame, (char *)got.mask, strlen((char *)got.mask),
                                      NULL) == EDGECNN_WRONG_SIZE);
        break;
    case EDGECNN_RENDERS:
        check(edgecnn_model_render(model, frame, got.mask, bytes));
        for (size_t p = 0; p < bytes; p++)
            show(got.mask[p]);
        break;
    default:
        run(frame);
    }
    CHECK(edgecnn_model_classify(model, frame, best, 5, &found) == EDGECNN_WRONG_HEAD && !found);
}

int main(int argc, char **argv) {
    FILE *file = argc == 3 || argc == 7 ? fopen(argv[2], "rb") : NULL;
    CHECK(file && fread(&given, 1, sizeof given, file) && !fclose(file));
    edgecnn_frame frame = {given.bytes, 0, 0, 0, 0};
    if (argc == 7)
        frame = (edgecnn_frame){given.bytes, atoi(argv[3]), atoi(argv[4]), (size_t)atoi(argv[5]),
                                atoi(argv[6])};
    CHECK(edgecnn_open(NULL, 1, &model) == EDGECNN_BAD_ARGUMENT && !model);
    CHECK(edgecnn_model_run(model, &frame) == EDGECNN_BAD_ARGUMENT);
    check(edgecnn_open(argv[1], 1, &model));
    CHECK(!getenv("AFTER_OPENING") || !system(getenv("AFTER_OPENING")));
    answer(argc == 7 ? &frame : NULL);
    const size_t before = allocations;
    quiet = 1;
    answer(argc == 7 ? &frame : NULL);
    fprintf(stderr, "%zu allocations, after %zu\n", allocations - before, before);
    if (*edgecnn_model_describe(model)->delegate)
        fprintf(stderr, "delegated: %d of %d\n", (int)edgecnn_model_describe(model)->delegated,
                (int)edgecnn_model_describe(model)->operators);
    if (!edgecnn_model_describe(model)->trained)
        fprintf(stderr, "untrained: %s\n", edgecnn_model_describe(model)->weights_warning);
    const int32_t classes = edgecnn_model_describe(model)->classes;
    for (int32_t i = 0; i <= classes; i++)
        fprintf(stderr, "%s|", edgecnn_model_label(model, i));
    edgecnn_close(model);
    return 0;
}
