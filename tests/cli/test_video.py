"""`run` and `--calib` on videos and live streams."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import finders
import numpy as np
import onnx
import pytest
from cli_runner import invoke
from videos import LOSSLESS, cell_frames, save_video

from edgecnn.core.prefetch import prefetched
from edgecnn.core.video import Video
from edgecnn.data.datasets import read_calibration
from edgecnn.export import export_model
from edgecnn.runtime import load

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
    assert len(read_calibration(file)) == len(frames)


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
