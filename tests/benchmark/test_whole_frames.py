"""`bench --frames`, here and on a board."""

import csv
import json
import sys

import pytest
from cli_runner import invoke

BRIEF = ("--duration", "0.05", "--threads", "1")


def test_a_frames_time_is_split_and_saved(capfd, bundle, tmp_path):
    saved = ("-o", tmp_path / "r.json", "-o", tmp_path / "r.csv")
    result = invoke(capfd, "bench", bundle("arm"), "--frames", "NV12:641x481", *BRIEF, *saved)
    assert "frames/s" in result.out and "641×481 frame of nv12" in result.out, result.err
    [timing] = json.loads((tmp_path / "r.json").read_bytes())["results"]
    frames, samples = timing["frames"], timing["samples_ms"]
    assert (frames["format"], frames["width"], frames["height"]) == ("nv12", 641, 481)
    assert min(frames["before_ms"], frames["model_ms"], frames["after_ms"]) > 0
    assert frames["fps"] == pytest.approx(1e3 * len(samples) / sum(samples), 1e-3)
    [line] = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert float(line["frames_fps"]) == pytest.approx(frames["fps"], 1e-4)
    assert invoke(capfd, "report", tmp_path / "r.json", "-o", tmp_path / "r.html").status == 0
    assert "frames/s" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("file", "frames", "status", "said"),
    [
        ("", "1920x1080", 2, "such as nv12:1920x1080"),
        ("", "nv12:99999x8", 2, "up to 8192"),
        ("", "yuy2:8x8", 2, "Did you mean 'yuyv'"),
        ("", "grey16:8x8", 1, "takes pixels of 8 bits"),
        ("model.tflite", "rgb:8x8", 1, "Leave out --frames"),
    ],
)
def test_what_cannot_be_timed(capfd, bundle, file, frames, status, said):
    result = invoke(capfd, "bench", bundle("arm") / file, "--frames", frames, *BRIEF)
    assert result.status == status and said in result.err


@pytest.mark.slow
def test_a_board_compiles_the_c_code_once(capfd, bundle, lab):
    board = lab.add("pi", [sys.executable])
    command = ("bench", bundle("arm"), "--frames", "yuyv:320x240", "--host", "pi", *BRIEF, "--json")
    board.add_program("cc", ["sh", "-c", "echo no headers; exit 1"])
    assert "no headers. Run there: sudo apt install gcc" in invoke(capfd, *command).err
    board.add_program("cc", ["cc"])
    assert invoke(capfd, *command).json["results"][0]["frames"]["before_ms"] > 0
    board.add_program("cc", ["false"])
    assert invoke(capfd, *command).json["results"][0]["frames"]["before_ms"] > 0
