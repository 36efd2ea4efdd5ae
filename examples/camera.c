/* camera BUNDLE [DEVICE]: prints what a classifier or a detector sees in a V4L2 camera.
 *
 *     cc camera.c $(edgecnn sdk --cflags --libs) -o camera
 */
#define _GNU_SOURCE
#include <edgecnn_model.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum { WIDTH = 1280, HEIGHT = 720, BUFFERS = 4, MOST_BOXES = 100 };

static volatile sig_atomic_t stopping;
static void stop(int number) { stopping = number; }

static void fail(const char *step, const char *reason) {
    fprintf(stderr, "%s: %s\n", step, reason);
    exit(1);
}

static void must(int result, const char *step) {
    if (result < 0)
        fail(step, strerror(errno));
}

static void check(edgecnn_status status) {
    if (status)
        fail("edgecnn", edgecnn_model_error());
}

/* A driver gives what is nearest to a request, so its answer is what describes the frames. */
static edgecnn_yuv negotiate(int camera) {
    static const uint32_t theirs[] = {V4L2_PIX_FMT_NV12, V4L2_PIX_FMT_YUV420, V4L2_PIX_FMT_YUYV};
    static const int32_t ours[] = {EDGECNN_NV12, EDGECNN_I420, EDGECNN_YUYV};
    for (int i = 0; i < 3; i++) {
        struct v4l2_format format = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
        struct v4l2_pix_format *p = &format.fmt.pix;
        *p = (struct v4l2_pix_format){.width = WIDTH, .height = HEIGHT, .pixelformat = theirs[i]};
        must(ioctl(camera, VIDIOC_S_FMT, &format), "Choosing a format");
        if (p->pixelformat != theirs[i])
            continue;
        const int matrix = p->ycbcr_enc ? (int)p->ycbcr_enc : V4L2_MAP_YCBCR_ENC_DEFAULT(p->colorspace);
        const int range = p->quantization ? (int)p->quantization
                                          : V4L2_MAP_QUANTIZATION_DEFAULT(0, p->colorspace, matrix);
        const size_t chroma = ours[i] == EDGECNN_I420 ? p->bytesperline / 2 : p->bytesperline;
        return (edgecnn_yuv){.strides = {p->bytesperline, chroma, chroma},
                             .width = (int32_t)p->width,
                             .height = (int32_t)p->height,
                             .format = ours[i],
                             .matrix = matrix == V4L2_YCBCR_ENC_709 ? EDGECNN_BT709 : EDGECNN_BT601,
                             .full_range = range == V4L2_QUANTIZATION_FULL_RANGE};
    }
    fail("The camera", "It gives none of NV12, I420 and YUYV.");
    return (edgecnn_yuv){.format = 0};
}

static const struct v4l2_buffer blank = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = V4L2_MEMORY_MMAP};

static void start(int camera, const uint8_t *memory[VIDEO_MAX_FRAME]) {
    struct v4l2_requestbuffers request = {.count = BUFFERS, .type = blank.type, .memory = blank.memory};
    must(ioctl(camera, VIDIOC_REQBUFS, &request), "Asking for buffers");
    for (uint32_t i = 0; i < request.count && i < VIDEO_MAX_FRAME; i++) {
        struct v4l2_buffer buffer = blank;
        buffer.index = i;
        must(ioctl(camera, VIDIOC_QUERYBUF, &buffer), "Finding a buffer");
        memory[i] = mmap(NULL, buffer.length, PROT_READ, MAP_SHARED, camera, buffer.m.offset);
        must(-(memory[i] == MAP_FAILED), "Mapping a buffer");
        must(ioctl(camera, VIDIOC_QBUF, &buffer), "Queueing a buffer");
    }
    must(ioctl(camera, VIDIOC_STREAMON, &request.type), "Starting the camera");
}

/* Frames that came while the model ran go straight back. False if there is none yet. */
static int newest(int camera, struct v4l2_buffer *buffer) {
    int found = 0;
    for (struct v4l2_buffer next = blank; !ioctl(camera, VIDIOC_DQBUF, &next); next = blank) {
        if (found)
            must(ioctl(camera, VIDIOC_QBUF, buffer), "Queueing a buffer");
        *buffer = next;
        found = 1;
    }
    must(-(errno != EAGAIN), "Reading a frame");
    return found;
}

static void answer(edgecnn_model *model, unsigned number) {
    edgecnn_prediction best;
    edgecnn_detection boxes[MOST_BOXES];
    size_t found;
    if (edgecnn_model_describe(model)->task == EDGECNN_CLASSIFIES) {
        check(edgecnn_model_classify(model, NULL, &best, 1, &found));
        if (found)
            printf("%u %.4f %s\n", number, best.score, edgecnn_model_label(model, best.index));
        return;
    }
    check(edgecnn_model_detect(model, NULL, NULL, boxes, MOST_BOXES, &found));
    for (const edgecnn_detection *d = boxes; d < boxes + found; d++)
        printf("%u %.4f %.1f %.1f %.1f %.1f %s\n", number, d->score, d->box.x1, d->box.y1,
               d->box.x2, d->box.y2, edgecnn_model_label(model, d->index));
}

int main(int argc, char **argv) {
    if (argc < 2)
        fail("Usage", "camera BUNDLE [DEVICE]");
    edgecnn_model *model;
    check(edgecnn_open(argv[1], 0, &model));
    const char *device = argc > 2 ? argv[2] : "/dev/video0";
    struct pollfd camera = {open(device, O_RDWR | O_NONBLOCK), POLLIN, 0};
    must(camera.fd, device);
    edgecnn_yuv frame = negotiate(camera.fd);
    const uint8_t *memory[VIDEO_MAX_FRAME];
    start(camera.fd, memory);

    signal(SIGINT, stop);
    while (!stopping) {
        struct v4l2_buffer buffer;
        if (poll(&camera, 1, 1000) < 1 || !newest(camera.fd, &buffer))
            continue;
        const size_t rows = (size_t)frame.height;
        frame.planes[0] = memory[buffer.index];
        if (frame.format != EDGECNN_YUYV)
            frame.planes[1] = frame.planes[0] + frame.strides[0] * rows;
        if (frame.format == EDGECNN_I420)
            frame.planes[2] = frame.planes[1] + frame.strides[1] * (rows / 2);
        check(edgecnn_model_put_yuv(model, &frame));
        must(ioctl(camera.fd, VIDIOC_QBUF, &buffer), "Queueing a buffer");
        answer(model, buffer.sequence);
        fflush(stdout);
    }
    edgecnn_close(model);
    return 0;
}
