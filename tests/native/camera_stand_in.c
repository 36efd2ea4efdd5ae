/* Stands in for a V4L2 driver, when linked with -Wl,--wrap=ioctl. The device is a file that holds
 * one YUYV frame of 256 x 128. Three frames wait at first, then one, and then comes Ctrl-C. */
#include <errno.h>
#include <linux/videodev2.h>
#include <signal.h>

int __wrap_ioctl(int descriptor, unsigned long request, void *argument) {
    static const int arrives[] = {1, 1, 1, 0, 1, 0};
    static unsigned call, sequence, queued;
    struct v4l2_buffer *buffer = argument;
    (void)descriptor;
    if (request == VIDIOC_S_FMT)
        ((struct v4l2_format *)argument)->fmt.pix = (struct v4l2_pix_format){
            .width = 256, .height = 128, .pixelformat = V4L2_PIX_FMT_YUYV, .bytesperline = 512};
    if (request == VIDIOC_QUERYBUF)
        buffer->length = 512 * 128, buffer->m.offset = 0;
    queued += request == VIDIOC_QBUF;
    if (request != VIDIOC_DQBUF)
        return 0;
    if (call == 5)
        raise(SIGINT);
    errno = queued < 3 ? EIO : EAGAIN; /* a program needs to hold only one buffer */
    if (queued < 3 || !arrives[call++])
        return -1;
    queued--;
    buffer->index = sequence % 4;
    buffer->sequence = sequence++;
    return 0;
}
