"""--host, against a real sshd on loopback."""

import json
import shutil
import signal
import subprocess
import sys
import threading

import boards
import numpy as np
import pytest
from cli_runner import invoke
from loopback import make_key, script, wait_for
from onnx_models import small_classifier
from PIL import Image

from edgecnn.export import export_model
from edgecnn.remote import board as remote
from edgecnn.remote import link
from edgecnn.runtime import load

QUICK = ("--duration", 0.05, "--threads", 1)
ENDLESS = ("--duration", 100, "--threads", 1)
TIMING = 4  # programs started by then: the agent, its probe, the cold start and the timing worker


@pytest.fixture
def pi(lab):
    return lab.add("pi", boards.old_python())


def when_timing(board, action):
    def watch():
        wait_for(lambda: len(board.started) >= TIMING)
        action()

    threading.Thread(target=watch, daemon=True).start()


def spawn_bench(*words):
    command = [sys.executable, "-m", "edgecnn", "bench", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_python_38_with_only_numpy_and_tflite_runtime(capfd, bundle, pi):
    def bench():
        pi.carried = 0
        (result,) = invoke(capfd, "bench", bundle("arm"), "--host", "pi", *QUICK, "--json").json[
            "results"
        ]
        return result, {file: file.stat().st_ino for file in pi.store.glob("*/*")}

    result, files = bench()
    assert (result["machine"]["host"], result["machine"]["python"][:3]) == ("pi", "3.8")
    assert (result["runtime"]["name"], result["runtime"]["version"]) == ("tflite-runtime", "2.14.0")
    assert result["reference_snr_db"] > 25
    assert bench()[1] == files  # nothing was sent again
    (model,) = pi.store.glob("*/model.tflite")
    model.write_bytes(b"damaged")
    bench()
    assert model.read_bytes() == (bundle("arm") / "model.tflite").read_bytes()
    assert len(list(pi.store.iterdir())) == 2  # the code and the bundle
    assert not pi.running


@pytest.mark.slow
def test_emulated_aarch64(capfd, bundle, lab):
    lab.add("arm64", boards.emulated_arm())
    run = invoke(capfd, "bench", bundle("arm"), "--host", "arm64", *QUICK, "--json")
    (result,) = run.json["results"]
    assert (result["machine"]["arch"], result["machine"]["cpu"]) == ("aarch64", "Cortex-A72")
    assert result["reference_snr_db"] > 25
    assert result["machine"]["emulated"] == ("emulated" in run.err)


@pytest.mark.slow
def test_emulated_32_bit_pi_os(capfd, model, pictures, lab):
    lab.add("pi32", boards.pi_os())
    words = ("--target", "rpi4", "--calib", pictures, "--host", "pi32", "--json")
    found = invoke(capfd, "export", model, *words).json["verification"]
    assert found["runtime"].startswith("tflite-runtime 2.14") and found["outputs"][0]["snr_db"] > 30
    assert (found["board"]["machine"]["arch"], found["board"]["machine"]["bits"]) == ("armv7l", 32)
    [result] = invoke(
        capfd, "bench", "net-rpi4", "--host", "pi32", *QUICK, "--layers", "--json"
    ).json["results"]
    assert [layer["kind"] for layer in result["layers"] if layer["macs"]] == [
        "Conv",
        "Conv",
        "Linear",
    ]


@pytest.mark.slow
def test_each_bundle_goes_to_the_boards_that_have_its_runtime(capfd, bundle, lab, pi):
    lab.add("nuc", boards.old_python("intel"))
    paths = [bundle(target) for target in ("arm", "intel", "onnx")]
    hosts = ("--host", "pi", "--host", "nuc")
    results = invoke(capfd, "bench", *paths, *hosts, *QUICK, "--layers", "--json").json["results"]
    pairs = [(result["machine"]["host"], result["target"]) for result in results]
    assert pairs == [("pi", "arm"), ("nuc", "intel"), ("nuc", "onnx")]
    for result in results:
        assert sum(layer["macs"] is not None for layer in result["layers"]) == 3


def test_run_and_eval_give_the_answers_that_they_give_here(capfd, bundle, lab, tmp_path):
    lab.add("nuc", boards.old_python("intel"))
    for number in range(6):
        (folder := tmp_path / "data" / str(number)).mkdir(parents=True)
        pixels = np.random.default_rng(number).integers(0, 256, (20, 30, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "image.png")
    (devices := tmp_path / "mine.yaml").write_text("devices:\n  desk: {base: onnx, host: nuc}\n")
    host = ("--host", "desk", "--devices", devices)
    words = (bundle("onnx"), tmp_path / "data", "--json")
    here, there = (invoke(capfd, "run", *words, *more).json for more in ((), host))
    for ours, theirs in zip(here, there, strict=True):
        assert theirs["predictions"] == [pytest.approx(p, abs=1e-4) for p in ours["predictions"]]
    here, there = (invoke(capfd, "eval", *words, *more).json for more in ((), host))
    assert (there["top1"], there["top5"], there["images"]) == (here["top1"], here["top5"], 6)
    assert invoke(capfd, "run", *words, *host, "--host", "nuc").status == 2


def test_a_board_never_runs_the_bundle_that_an_export_replaced(capfd, lab, tmp_path):
    lab.add("nuc", boards.old_python("intel"))
    Image.new("RGB", (16, 16), "red").save(image := tmp_path / "red.png")
    scores = []
    for seed in (0, 1):
        model = small_classifier(tmp_path / "net.onnx", seed)
        bundle = export_model(model, "onnx", tmp_path / "out")
        [there] = invoke(capfd, "run", bundle.path, image, "--host", "nuc", "--json").json
        scores.append(there["predictions"][0]["score"])
        assert scores[-1] == pytest.approx(load(bundle).predict(image)[0].score, abs=1e-4)
    assert abs(scores[0] - scores[1]) > 0.01


def test_a_dead_board_does_not_lose_the_others_results(capfd, bundle, lab, pi, tmp_path):
    lab.add("off", boards.old_python()).switch_off()
    file = tmp_path / "result.json"
    run = invoke(capfd, "bench", bundle("arm"), "--host", "off", "--host", "pi", *QUICK, "-o", file)
    assert run.status == 1 and "p50" in run.out
    assert "off: Cannot connect" in run.err and "Connection refused" in run.err
    document = json.loads(file.read_text())
    assert [result["machine"]["host"] for result in document["results"]] == ["pi"]
    assert [failure["host"] for failure in document["failures"]] == ["off"]


def test_a_wrong_key(capfd, bundle, pi, tmp_path):
    (pi.folder / "authorized").write_text(make_key(tmp_path / "other"))
    run = invoke(capfd, "bench", bundle("arm"), "--host", "pi")
    assert run.status == 1 and "Permission denied" in run.err and "ssh-copy-id" in run.err


@pytest.mark.parametrize("known", [False, True])
def test_an_unknown_or_changed_host_key_is_refused(capfd, lab, pi, tmp_path, known):
    lab.known_hosts.write_text(f"[127.0.0.1]:{pi.port} {make_key(tmp_path / 'other')}" * known)
    run = invoke(capfd, "doctor", "--host", "pi")
    assert run.status == 1 and "Host key verification failed" in run.err
    assert not pi.started


def test_a_jump_host(capfd, lab, pi):
    gate = lab.add("gate", None)
    options = f"UserKnownHostsFile {lab.known_hosts}\nHostName 127.0.0.1\nIdentityAgent none\n"
    with lab.config.open("a") as config:
        config.write(f"Host pi\nProxyJump gate\nHost gate\n{options}")
    assert "tflite-runtime 2.14.0" in invoke(capfd, "doctor", "--host", "pi").out
    assert gate.carried > pi.carried > 0


def test_no_runtime(capfd, bundle, pi):
    run = invoke(capfd, "bench", bundle("intel"), "--host", "pi")
    assert run.status == 1 and "pi: " in run.err and "pip install openvino" in run.err
    assert not pi.store.exists()
    (checkup,) = invoke(capfd, "doctor", "--host", "pi", "--json").json["machines"]
    found = {entry["runtime"]: entry for entry in checkup["runtimes"]}
    assert [name for name in found if found[name]["usable"]] == ["tflite"]
    assert found["openvino"]["advice"] in run.err


def test_no_python(capfd, lab):
    lab.add("bare", None)
    run = invoke(capfd, "doctor", "--host", "bare")
    assert run.status == 1 and "Install Python 3" in run.err


def test_the_boards_own_virtual_environment_is_used(capfd, bundle, pi):
    (python,) = boards.old_python("intel")
    script(pi.home / ".edgecnn-venv" / "bin" / "python3", f'exec {python} "$@"')
    assert invoke(capfd, "bench", bundle("onnx"), "--host", "pi", *QUICK).status == 0


def test_a_runtime_that_crashes(capfd, bundle, lab, tmp_path):
    (tmp_path / "ai_edge_litert.py").write_text("import os; os.kill(os.getpid(), 4)")
    lab.add("odd", ["env", f"PYTHONPATH={tmp_path}", *boards.old_python()])
    for words in (("bench", bundle("arm")), ("doctor",)):
        run = invoke(capfd, *words, "--host", "odd")
        assert "illegal instruction" in run.out + run.err


@pytest.mark.parametrize("limit", ["disk", "quota"])
def test_no_space(capfd, bundle, lab, limit):
    login = "ulimit -f 4; exec {command}"  # a write fails part of the way
    if limit == "disk":
        mount = "unshare -rm sh -c 'mount -t tmpfs -o size=64k small \"$HOME\" && exec {command}'"
        if subprocess.run(
            mount.format(command="true"), shell=True, env={"HOME": lab.folder}
        ).returncode:
            pytest.skip("this user cannot mount a small disk")
        login = mount
    board = lab.add("full", boards.old_python(), login)
    run = invoke(capfd, "bench", bundle("arm"), "--host", "full")
    assert run.status == 1 and "no space left" in run.err and str(board.store) in run.err
    assert not list(board.store.glob("*"))
    assert invoke(capfd, "doctor", "--host", "full").status == 0


def test_a_link_cut_in_mid_run(capfd, bundle, pi):
    when_timing(pi, pi.cut)
    run = invoke(capfd, "bench", bundle("arm"), "--host", "pi", *ENDLESS)
    assert run.status == 1 and "pi: The link was lost" in run.err
    wait_for(lambda: not pi.running, 10)


@pytest.mark.slow
def test_a_pulled_cable_which_neither_end_is_told_of(capfd, bundle, pi, monkeypatch):
    monkeypatch.setattr(link, "SILENCE_S", 4.0)
    when_timing(pi, lambda: setattr(pi, "unplugged", True))
    run = invoke(capfd, "bench", bundle("arm"), "--host", "pi", *ENDLESS)
    assert run.status == 1 and "pi: The link was lost" in run.err
    wait_for(lambda: not pi.running, 10)


@pytest.mark.slow
def test_a_step_that_hangs_meets_its_time_limit(capfd, bundle, lab, tmp_path, monkeypatch):
    (tmp_path / "ai_edge_litert.py").write_text("import time; time.sleep(100)")
    board = lab.add("stuck", ["env", f"PYTHONPATH={tmp_path}", *boards.old_python()])
    monkeypatch.setattr("edgecnn.remote.engine.LONG_S", 4.0)
    run = invoke(capfd, "bench", bundle("arm"), "--host", "stuck")
    assert run.status == 1 and "No answer in 4 s while loading the model" in run.err
    wait_for(lambda: not board.running, 10)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_command_leaves_nothing_running(bundle, pi, number):
    with spawn_bench(bundle("arm"), "--host", "pi", *ENDLESS) as process:
        try:
            wait_for(lambda: len(pi.started) >= TIMING)
            assert len(pi.running) == 2
        finally:
            process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode
    wait_for(lambda: not pi.running, 10)


@pytest.mark.slow
def test_boards_work_at_once_and_each_takes_one_job_at_a_time(capfd, bundle, lab, pi, monkeypatch):
    other = lab.add("other", boards.old_python())
    hosts = ("--host", "pi", "--host", "other")
    with spawn_bench(bundle("arm"), *hosts, *ENDLESS) as process:
        try:
            wait_for(lambda: min(len(board.started) for board in (pi, other)) >= TIMING)
            monkeypatch.setattr(remote, "TURN_S", 0.1)
            run = invoke(capfd, "bench", bundle("arm"), "--host", "pi", *QUICK)
            assert run.status == 1 and "Another edgecnn job" in run.err
        finally:
            threading.Timer(0.5, process.terminate).start()
        monkeypatch.setattr(remote, "TURN_S", 60)
        assert invoke(capfd, "bench", bundle("arm"), "--host", "pi", *QUICK).status == 0


@pytest.mark.parametrize(
    "host", ["-oProxyCommand=true", "-V", "me@-x", "a b", "a;b", "$(id)", "`id`", "a\nb", "'a'", ""]
)
def test_a_host_is_never_an_option_or_shell_text(capfd, lab, host):
    run = invoke(capfd, "doctor", f"--host={host}")
    assert run.status == 2 and "is not a host" in run.err
    assert not (lab.folder / "calls").exists()


@pytest.mark.parametrize("host", ["pi", "me@pi.local", "ssh://me@[::1]:2222", "fe80::1%eth0"])
def test_the_forms_that_ssh_takes_are_hosts(host):
    assert remote.find_hosts([host]) == [remote.Host(host, host)]


def test_a_bundles_name_is_never_shell_text(capfd, bundle, pi, tmp_path):
    folder = shutil.copytree(bundle("arm"), tmp_path / "-é $(echo >made); 'x")
    (result,) = invoke(capfd, "bench", folder, "--host", "pi", *QUICK, "--json").json["results"]
    assert result["bundle"] == str(folder)
    assert [entry.name for entry in pi.home.iterdir()] == [".cache"]
