"""`run` and `--calib` on videos and live streams."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, pairwise

import av
import finders
import numpy as np
import onnx
import pytest
from cli_runner import invoke
from PIL import Image
from rtsp_camera import rtsp_camera
from videos import LOSSLESS, cell_frames, save_video

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.prefetch import prefetched
from edgecnn.core.recording import recording
from edgecnn.core.video import Video
from edgecnn.data.datasets import read_calibration
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.frames import planes_of

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    file = finders.save_finder(finders.ssd, folder / "finder.onnx")
    given = {"head": "ssd", "labels": ("red", "blue"), "mean": [0]}
    return export_model(file, "onnx", folder / "finder", **given).path


def lines(text):
    return list(map(json.loads, text.splitlines()))


def boxes(text):
    return [[[round(x) for x in d["box"]] for d in line["detections"]] for line in lines(text)]


def cells(count):
    return [[[16 * (n % 8), 32, 16 * (n % 8 + 1), 48]] for n in range(count)]


@pytest.mark.parametrize("name", ["a.mp4", "b: 1%d.MKV", "c.mov", "d.ts", "e.h264"])
def test_a_line_for_each_frame(capfd, finder, tmp_path, name):
    file = save_video(tmp_path / name.replace("%d", ""), cell_frames(12)).rename(tmp_path / name)
    result = invoke(capfd, "run", finder, file)
    assert result.status == 0 and "12 frames" in result.err, result.err
    assert boxes(result.out) == cells(12)
    assert [(x["video"], x["frame"]) for x in lines(result.out)] == [
        (str(file), n) for n in range(12)
    ]
    if not name.endswith("h264"):  # which has no times
        assert [x["time"] for x in lines(result.out)] == pytest.approx(np.arange(12) * 0.04)


def test_images_beside_a_video_get_lines_too(capfd, finder, tmp_path):
    image = finders.save_scene(tmp_path / "scene.png")
    result = invoke(capfd, "run", finder, image, save_video(tmp_path / "a.mp4", cell_frames(2)))
    assert [next(iter(line)) for line in lines(result.out)] == ["image", "video", "video"]


@pytest.mark.parametrize(
    ("turn", "stored"),
    [
        ((-90, False), lambda x: np.rot90(x, 1, (1, 2))),
        ((90, False), lambda x: np.rot90(x, -1, (1, 2))),
        ((180, False), lambda x: x[:, ::-1, ::-1]),
        ((0, True), lambda x: x[:, :, ::-1]),
        ((90, True), lambda x: np.rot90(x[:, :, ::-1], -1, (1, 2))),
    ],
)
def test_a_phones_video_is_seen_as_it_is_shown(capfd, finder, tmp_path, turn, stored):
    frames = cell_frames(3, 256)
    file = save_video(tmp_path / "phone.mp4", stored(frames), turn=turn, **LOSSLESS)
    assert np.array_equal([shot.pixels() for shot in Video.named(str(file)).shots()], frames)
    file = save_video(file, stored(cell_frames(3)), turn=turn)
    assert boxes(invoke(capfd, "run", finder, file).out) == cells(3)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"colorspace": 1},
        {"color_range": 2},
        {"colorspace": 1, "color_range": 2},
        {"pixels": "yuv420p10le", "colorspace": 1},
        {"codec": "mjpeg", "pixels": "yuvj420p"},
    ],
    ids=str,
)
def test_colours_are_those_that_were_recorded(capfd, tmp_path, form):
    colour = np.uint8([200, 120, 30])
    file = save_video(tmp_path / "a.mkv", np.tile(colour, (1, 32, 48, 1)), **form)
    model = tmp_path / "mean.onnx"
    onnx.save(
        onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 13]> mean (float[1,3,8,8] x) => (float[1,3,1,1] y)'
            "{ y = GlobalAveragePool(x) }"
        ),
        model,
    )
    bundle = export_model(model, "onnx", tmp_path / "mean", head="raw", mean=[0], std=[1], scale=1)
    [line] = lines(invoke(capfd, "run", bundle, file).out)
    assert np.ravel(line["outputs"][0]["values"]) == pytest.approx(colour, abs=2.5)


def test_the_drawn_video_keeps_a_changing_rate(capfd, finder, tmp_path):
    times = [0, 40, 50, 300, 333, 1500]
    file = save_video(tmp_path / "a.mkv", cell_frames(6, 127, 129), times, **LOSSLESS)
    result = invoke(capfd, "run", finder, file, "--draw", tmp_path)
    assert (result.status, result.out) == (0, ""), result.err
    shots = list(Video.named(str(tmp_path / "a-drawn.mp4")).shots())
    assert [shot.time * 1000 for shot in shots] == times
    assert all(shot.pixels().shape == (128, 130, 3) for shot in shots)
    assert all(shot.pixels()[16:32].max() > 200 for shot in shots)  # the caption
    result = invoke(capfd, "run", finder, file, "--draw", tmp_path, "--json")
    assert [round(line["time"] * 1000) for line in lines(result.out)] == times


def noisy_frames(count):
    return cell_frames(count) | np.random.default_rng(0).integers(0, 8, (count, 128, 128, 1), "u1")


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_cut_off_file_gives_what_it_has_and_says_so(capfd, finder, tmp_path, name):
    start = {"movflags": "faststart"} if name == "a.mp4" else {}
    file = save_video(tmp_path / name, noisy_frames(50), qp="5", bf="0", **start)
    os.truncate(file, file.stat().st_size // 2)
    result = invoke(capfd, "run", finder, file, "--json", "--draw", tmp_path)
    assert result.status == 1 and "is cut off" in result.err
    *frames, last = lines(result.out)
    assert "is cut off" in last["error"]
    assert boxes("\n".join(result.out.splitlines()[:20])) == cells(20)
    assert len(list(Video.named(str(tmp_path / "a-drawn.mp4")).shots())) == len(frames)
    assert len(read_calibration(file)) == sum("damaged" not in frame for frame in frames)


H265 = {"codec": "libx265", "preset": "ultrafast", "x265-params": "log-level=0:qp=5:pools=none"}
MJPEG = {"codec": "mjpeg", "pixels": "yuvj420p", "qmax": "2"}


@pytest.mark.parametrize(
    ("name", "form", "damage"),
    [
        ("a.mkv", {"qp": "5"}, "hole"),
        ("a.mp4", H265, "hole"),
        ("a.ts", {"qp": "5"}, "hole"),
        ("a.h264", {"qp": "5"}, "hole"),
        ("a.mov", {"codec": "mpeg4", "qmax": "2"}, "hole"),
        ("a.ts", {"qp": "5"}, "cut"),
        ("a.ts", H265, "cut"),
        ("a.h264", {"qp": "5"}, "cut"),
        ("a.mjpeg", MJPEG, "cut"),
        ("a.y4m", {"codec": "rawvideo"}, "cut"),
        ("a.mkv", {"qp": "5", "live": "1"}, "cut"),  # which states no length
    ],
    ids=str,
)
def test_damage_is_reported_and_a_garbled_frame_is_marked(
    capfd, finder, tmp_path, name, form, damage
):
    file = save_video(tmp_path / name, noisy_frames(64)[:, :48, :64], g="8", bf="0", **form)
    whole = {sample.pixels().tobytes() for sample in read_calibration(file)}
    result = invoke(capfd, "run", finder, file)
    assert (result.status, len(whole)) == (0, 64) and '"damaged"' not in result.out
    content = file.read_bytes()
    at = len(content) * 7 // 16
    file.write_bytes(content[:at] + (bytes(512) + content[at + 512 :] if damage == "hole" else b""))
    result = invoke(capfd, "run", finder, file)
    assert result.status == 1 and "is cut off or damaged" in result.err
    sound = [line["frame"] for line in lines(result.out) if not line.get("damaged")]
    kept = [sample.pixels().tobytes() for sample in read_calibration(file)]
    assert len(kept) >= 8 and set(kept) <= whole and sound[:8] == list(range(8))
    assert damage == "cut" or (len(sound) < 64 and sound[-1] == lines(result.out)[-1]["frame"])


def as_hdr(colours, transfer):
    """Display light with white at 203 cd/m², in BT.2020's primaries, by BT.2087 and BT.2100."""
    wider = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    light = (np.array(colours) / 255) ** 2.4 @ np.transpose(wider)
    if transfer == "pq":
        power = (light * 0.0203) ** (2610 / 16384)
        return ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)
    if transfer == "hlg":
        scene = 0.203 * light * (0.203 * light @ [0.2627, 0.678, 0.0593])[:, None] ** (-1 / 6)
        upper = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    return light ** (1 / 2.4)


@pytest.mark.parametrize(("transfer", "code"), [("pq", 16), ("hlg", 18), ("sdr", 14)])
def test_hdr_has_the_colours_of_ordinary_video(tmp_path, transfer, code):
    colours = [(200, 120, 70), (70, 170, 100), (80, 90, 220), (20, 20, 20), (128, 128, 128)]
    bright = [(255,) * 3] if transfer == "sdr" else [(255,) * 3, (400,) * 3]
    rgb = as_hdr(colours + bright, transfer)
    y = rgb @ [0.2627, 0.678, 0.0593]
    planes = (
        16 + 219 * y,
        128 + 224 * (rgb[:, 2] - y) / 1.8814,
        128 + 224 * (rgb[:, 0] - y) / 1.4746,
    )
    frames = np.tile(np.uint16(256 * np.stack(planes, 1))[:, None, None], (1, 16, 16, 1))
    form = {"colorspace": 9, "color_primaries": 9, "color_trc": code, "pixels": "yuv444p16le"}
    file = save_video(tmp_path / "a.mkv", frames, codec="ffv1", **form)
    seen = np.array([sample.pixels()[8, 8] for sample in read_calibration(file)], int)
    assert seen[:5] == pytest.approx(np.array(colours), abs=3)
    assert seen[5].min() >= 242 and (transfer == "sdr" or seen[5].max() < seen[6].min())


def test_hdr_in_8_bits_is_converted_too(tmp_path):
    file = save_video(tmp_path / "a.mkv", cell_frames(1), colorspace=1, color_trc=18)
    assert [planes_of(shot) for shot in Video.named(str(file)).shots()] == [None]


@pytest.mark.parametrize(("lacking", "codec"), [("", "h264"), ("libx264", "mpeg4")])
@pytest.mark.parametrize(
    ("turn", "aspect"), [(None, Fraction(4, 3)), ((90, False), Fraction(3, 4))]
)
def test_the_drawn_video_keeps_its_pixels_aspect_with_either_encoder(
    capfd, finder, tmp_path, monkeypatch, lacking, codec, turn, aspect
):
    frames, times = cell_frames(3), [0, 40, 700]
    file = save_video(
        tmp_path / "a.mp4", frames, times, turn=turn, sample_aspect_ratio=Fraction(4, 3)
    )
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {lacking})
    assert invoke(capfd, "run", finder, file, "--draw", tmp_path).status == 0
    drawn = Video.named(str(tmp_path / "a-drawn.mp4"))
    with drawn.opened() as (_, stream):
        assert (stream.codec_context.name, stream.sample_aspect_ratio) == (codec, aspect)
    assert [shot.time * 1000 for shot in drawn.shots()] == times


def test_a_recording_outlasts_an_outage_of_days(tmp_path):
    with recording(tmp_path / "a.mp4") as record:
        for seconds in (0, 200_000, 200_001):
            record(Image.new("RGB", (16, 16)), Fraction(seconds), Fraction(1))
    assert [x.time for x in Video.named(str(tmp_path / "a.mp4")).shots()] == [0, 3000, 3001]


def watched(address, count):
    """So many shots of a live source, which must not take long to come."""
    stop = threading.Event()
    (timer := threading.Timer(30, stop.set)).start()
    with closing(Video.named(address).shots_until(stop)) as shots:
        taken = list(islice(shots, count))
    timer.cancel()
    return taken


@pytest.mark.parametrize(
    "sessions",
    [["play"], ["drop", "refuse", "play"], pytest.param(["stall", "play"], marks=pytest.mark.slow)],
    ids="-".join,
)
def test_a_camera_without_udp_is_read_and_opened_again(tmp_path, monkeypatch, caplog, sessions):
    monkeypatch.setattr("edgecnn.core.video._PATIENCE_S", 1.5)
    clip = save_video(tmp_path / "a.h264", cell_frames(64), bf="0", threads="1")
    outages = min(len(sessions) - 1, 1)
    with rtsp_camera(clip, sessions) as address:
        shots = watched(address.replace("//", "//me:secret@"), 64 * outages + 32)
    assert [shot.number for shot in shots] == list(range(64 * outages + 32))
    assert [shot.pixels()[40, 8::16, 0].argmax() for shot in shots] == [
        shot.number % 8 for shot in shots
    ]
    assert all(one.time < other.time for one, other in pairwise(shots))
    assert caplog.text.count("Opening it again") == caplog.text.count("is back") == outages
    assert "secret" not in caplog.text


def test_a_camera_that_never_gave_a_frame_is_an_error(tmp_path):
    with rtsp_camera(None, ["refuse"]) as address, pytest.raises(EdgeCNNError, match="Cannot read"):
        watched(address, 1)


def test_a_recording_on_a_web_server_ends(tmp_path):
    save_video(tmp_path / "a.ts", cell_frames(8))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert len(watched(f"http://127.0.0.1:{server.server_port}/a.ts", 20)) == 8
        finally:
            server.shutdown()


@pytest.mark.parametrize("kept", [0, 0.5])
def test_an_mp4_without_its_index(capfd, finder, tmp_path, kept):
    file = save_video(tmp_path / "a.mp4", noisy_frames(10), qp="5")
    os.truncate(file, int(file.stat().st_size * kept))
    result = invoke(capfd, "run", finder, file, "--draw", tmp_path)
    assert result.status == 1 and "index at the end" in result.err
    assert list(tmp_path.iterdir()) == [file]


def test_without_pyav(capfd, finder, tmp_path, monkeypatch):
    file = save_video(tmp_path / "a.mp4", cell_frames(1))
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install '.[video]'" in invoke(capfd, "run", finder, file).err


def test_what_counts_as_a_camera(capfd, finder):
    assert "camera '/dev/video77' does not exist" in invoke(capfd, "run", finder, "77").err
    camera = Video.named("rtsp://me:secret@127.0.0.1/main")
    assert camera.live and camera.name == "rtsp://127.0.0.1/main"
    assert Video.named("/dev/stdin") is Video.named("photo.gif") is None


@pytest.mark.parametrize("live", [False, True])
def test_only_a_live_source_drops_what_is_stale(live):
    taken, made = threading.Event(), threading.Event()

    def source():
        yield 0
        taken.wait()
        yield from (1, 2)
        made.set()
        raise OSError("gone")

    items, seen = prefetched(source(), live, threading.Event()), []
    with pytest.raises(OSError, match="gone"):
        for item in items:
            seen.append(item)
            taken.set()
            assert made.wait(30)  # so the source runs while this item is in use
    assert seen == ([0, 2] if live else [0, 1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("through", ["stdin", "socket"])
def test_ctrl_c_ends_a_stream_that_has_stalled(finder, tmp_path, through):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = "-" if through == "stdin" else f"tcp://127.0.0.1:{server.getsockname()[1]}"
        command = [sys.executable, "-m", "edgecnn", "run", finder, source, "--json", "--draw", "."]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
            server.settimeout(60)
            feed = child.stdin if through == "stdin" else server.accept()[0].makefile("wb")
            feed.write(save_video(tmp_path / "a.nut", noisy_frames(200), qp="20").read_bytes())
            feed.flush()
            text = child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            text += child.stdout.read()
            assert child.wait(30) == 0 and b"Traceback" not in child.stderr.read()
    numbers = [line["frame"] for line in lines(text)]
    assert numbers == sorted(set(numbers)) and boxes(text) == [cells(200)[n] for n in numbers]
    assert len(list(Video.named(str(tmp_path / "camera-drawn.mp4")).shots())) == len(numbers)


def test_a_video_calibrates_as_its_frames_do(tmp_path):
    finders.save_mosaics(tmp_path / "images")
    frames = [sample.pixels() for sample in read_calibration(tmp_path / "images")]
    video = save_video(tmp_path / "a.mkv", frames, **LOSSLESS)
    file = finders.save_finder(finders.ssd, tmp_path / "finder.onnx")
    first, second = (
        export_model(file, "arm", tmp_path / calib.stem[0], calib=calib, effort="fast", mean=[0])
        for calib in (video, tmp_path / "images")
    )
    assert first.manifest.files["model.tflite"] == second.manifest.files["model.tflite"]
    assert load(first).predict(frames[0])


@pytest.mark.parametrize("interval", ["2", "250"])
def test_calibration_spreads_over_a_long_video(tmp_path, interval):
    frames = np.zeros((900, 16, 16, 3), np.uint8)
    frames[:, 0, 0, :2] = np.stack(np.divmod(np.arange(900), 256), 1)
    samples = read_calibration(save_video(tmp_path / "a.mp4", frames, g=interval, **LOSSLESS))
    numbers = [int(sample.pixels()[0, 0, :2] @ [256, 1]) for sample in samples]
    assert len(numbers) == 300 and numbers[0] == 0 and numbers[-1] > 890
    assert set(np.diff(numbers)) <= {2, 3, 4}
