"""Small videos, as phones, cameras and editors write them."""

from fractions import Fraction

import av
import numpy as np

LOSSLESS = {"codec": "libx264rgb", "pixels": "rgb24", "qp": "0"}


def cell_frames(count, height=128, width=128):
    """A red cell of 16 pixels that moves one step to the right in each."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[32:48, 16 * (number % 8) : 16 * (number % 8 + 1), 0] = 255
    return frames


def save_video(
    file, frames, times_ms=None, codec="libx264", pixels="yuv420p", turn=None, form=None, **options
):
    """`turn` is a display's rotation to the left in degrees, and whether it then mirrors."""
    colours = {key: options.pop(key) for key in ("colorspace", "color_range") if key in options}
    tags = ("color_trc", "color_primaries", "sample_aspect_ratio")
    tags = {key: options.pop(key) for key in tags if key in options}
    start = {key: options.pop(key) for key in ("movflags", "live") if key in options}
    with av.open(str(file), "w", form, start) as container:
        stream = container.add_stream(codec, 25, options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.codec_context.time_base = pixels, Fraction(1, 1000)
        for name, value in (colours | tags).items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        for number, picture in enumerate(frames):
            if picture.dtype == np.uint16:  # already Y, Cb and Cr
                frame = av.VideoFrame.from_ndarray(picture, pixels)
            else:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
                frame = frame.reformat(format=pixels, **{f"dst_{k}": v for k, v in colours.items()})
            frame.pts = times_ms[number] if times_ms else 40 * number
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file
