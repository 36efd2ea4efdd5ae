"""Sensors, read from folders laid out as boards lay out /sys, and what follows from them."""

from dataclasses import replace

import pytest
from cli_runner import invoke
from loopback import script

from edgecnn.benchmark.cautions import about_machine
from edgecnn.benchmark.doctor import Finding, fitting
from edgecnn.board.agent.sensors import Sensors
from edgecnn.board.engines.tflite import TfliteEngine
from edgecnn.board.machine import Machine
from edgecnn.devices import load_devices

CPU = "sys/devices/system/cpu/cpu"
PC = Machine(None, "desk", "Some x86", "x86_64", 8, None, "Linux", "3.11", vnni=True)


def sensors(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Sensors(str(root))


def test_missing_or_unreadable_sensors_are_unknown(tmp_path):
    bare = sensors(tmp_path, {f"{CPU}0/cpufreq/scaling_cur_freq": "<unknown>"})
    (tmp_path / "sys/class/thermal/thermal_zone0/temp").mkdir(parents=True)
    assert set(bare.read().values()) == {None}
    assert bare.settings()["governor"] is None


@pytest.mark.parametrize(("flags", "throttled"), [("0", False), ("50000", False), ("50005", True)])
def test_a_raspberry_pi(tmp_path, flags, throttled):
    files = {
        "proc/cpuinfo": "processor\t: 0\nFeatures\t: fp asimd\nCPU part\t: 0xd08\n",
        "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
        "sys/devices/platform/soc/soc:firmware/get_throttled": flags,
        "sys/class/thermal/thermal_zone0/temp": 81300,
        "sys/class/thermal/cooling_device0/type": "pwm-fan",
        "sys/class/thermal/cooling_device0/cur_state": 3,
        f"{CPU}0/cpufreq/scaling_cur_freq": 1500000,
        f"{CPU}0/cpufreq/scaling_governor": "ondemand",
    }
    pi = sensors(tmp_path, files)
    assert (pi.machine()["cpu"], pi.machine()["board"]) == (
        "Cortex-A72",
        "Raspberry Pi 4 Model B Rev 1.4",
    )
    assert pi.settings()["governor"] == "ondemand"
    assert list(pi.read().values()) == [81.3, 1500, None, throttled]


def test_a_jetson(tmp_path, monkeypatch):
    script(tmp_path / "nvpmodel", '[ "$*" = -q ] && printf "NV Power Mode: MAXN\\n0\\n"')
    monkeypatch.setenv("PATH", str(tmp_path))
    files = {
        "etc/nv_tegra_release": "# R32 (release), REVISION: 7.1",
        "sys/class/devfreq/57000000.gpu/cur_freq": 921600000,
        "sys/class/thermal/thermal_zone0/temp": 41500,
        "sys/class/thermal/thermal_zone1/type": "PMIC-Die",
        "sys/class/thermal/thermal_zone1/temp": 100000,
        "sys/class/thermal/thermal_zone2/temp": -256000,
        "sys/class/thermal/cooling_device0/type": "gpu-balanced",
        "sys/class/thermal/cooling_device0/cur_state": 1,
    }
    jetson = sensors(tmp_path, files)
    assert (jetson.machine()["l4t"], jetson.settings()["power_mode"]) == ("32", "MAXN")
    assert list(jetson.read().values()) == [41.5, None, 921.6, True]


def test_only_new_throttling_counts_on_x86(tmp_path):
    name = f"{CPU}0/thermal_throttle/core_throttle_count"
    pc = sensors(tmp_path, {name: 40})
    assert pc.read()["throttled"] is False
    (tmp_path / name).write_text("41\n")
    assert pc.read()["throttled"] is True


def test_an_orins_over_current_and_a_thors_clock(tmp_path):
    events = "sys/class/hwmon/hwmon2/oc3_event_cnt"
    clocks = {
        f"sys/class/devfreq/gpu-{x}-0/cur_freq": mhz * 10**6
        for x, mhz in (("gpc", 315), ("nvd", 1692))
    }
    chip = {"proc/device-tree/compatible": "nvidia,p3768-0000\0nvidia,tegra234\0"}
    jetson = sensors(tmp_path, {events: 7, **clocks, **chip})
    assert jetson.machine()["soc"] == "tegra234"
    assert list(jetson.read().values()) == [None, None, 315, False]
    (tmp_path / events).write_text("8\n")
    assert jetson.read()["throttled"] is True


def test_a_pis_throttling_through_a_stand_in_for_vcgencmd(tmp_path, monkeypatch):
    def flags(text):
        script(tmp_path / "vcgencmd", f'[ "$1" = get_throttled ] && echo {text}')

    monkeypatch.setenv("PATH", str(tmp_path))
    flags("throttled=0x10000")
    pi, seen = sensors(tmp_path, {}), []
    for text in (
        "throttled=0x10000",
        "throttled=0x50000",
        "throttled=0x50000",
        "throttled=0x50005",
        "error=1",
    ):
        flags(text)
        seen.append(pi.read()["throttled"])
    assert seen == [False, True, False, True, None]


def arm(board, l4t=None):
    return replace(PC, arch="aarch64", board=board, l4t=l4t)


@pytest.mark.parametrize(
    ("machine", "tensorrt", "best"),
    [
        (PC, None, "intel"),
        (replace(PC, vnni=False), None, "intel-avx2"),
        (arm("Raspberry Pi 5 Model B"), None, "rpi5"),
        (arm("Raspberry Pi 3 Model B"), None, "arm"),
        (arm("NVIDIA Jetson Nano Developer Kit", "32"), "8.2.1", "jetson-nano"),
        (arm("NVIDIA Jetson Orin Nano Developer Kit", "36"), "10.3.0", "jetson-orin-nano"),
        (arm("NVIDIA Jetson Orin Nano Developer Kit", "35"), "8.5.2.2", "jetson-orin-jp5"),
        (arm("NVIDIA Jetson AGX Orin Developer Kit", "36"), "8.6.2", "jetson-orin-jp5"),
        (arm("NVIDIA Jetson Nano Developer Kit", "32"), None, "jetson-nano"),
        (arm("quill", "32"), "8.2.1", "jetson-tx2"),
        (replace(arm("lanai-3636", "32"), soc="tegra186"), "8.2.1", "jetson-tx2"),
        (arm("Jetson-AGX", "32"), "8.2.1", "jetson-xavier-jp4"),
        (arm("NVIDIA Jetson Xavier NX Developer Kit", "35"), None, "jetson-xavier-nx"),
        (arm("NVIDIA Jetson AGX Thor Developer Kit", "38"), "10.13.2", "jetson-thor"),
        (arm("Raspberry Pi Compute Module 5 Rev 1.0"), None, "rpi5"),
        (arm("NVIDIA Jetson AGX Orin Developer Kit", "36"), "10.3.0", "jetson"),
        (arm("NVIDIA Jetson AGX Orin Developer Kit", "36"), None, "jetson"),
    ],
)
def test_the_entry_that_fits(machine, tensorrt, best):
    findings = [Finding("tensorrt", True, version=tensorrt), Finding("openvino", False)]
    assert fitting(machine, findings, load_devices())[0] == best


@pytest.mark.parametrize(
    ("board", "dla"), [("Orin NX", True), ("Orin Nano", False), ("AGX Thor", False)]
)
def test_a_dla_is_offered_where_there_is_one(board, dla):
    findings = [Finding("tensorrt", True, version="10.3.0")]
    found = fitting(arm(f"NVIDIA Jetson {board} Developer Kit", "36"), findings, load_devices())
    assert ("jetson-orin-dla" in found) == dla


@pytest.mark.parametrize(
    ("bits", "python", "advice"),
    [(64, "3.11.2", "ai-edge-litert"), (32, "3.11.2", "tflite-runtime"), (32, "3.13.5", "64-bit")],
)
def test_a_pis_runtime_goes_by_its_python_and_not_its_kernel(bits, python, advice):
    pi = replace(arm("Raspberry Pi 5 Model B"), bits=bits, python=python)
    assert advice in TfliteEngine.how_to_install(pi, str)


def test_openvinos_devices_add_their_entries():
    findings = [Finding("tensorrt", False), Finding("openvino", True, devices=("CPU", "GPU.0"))]
    assert fitting(PC, findings, load_devices()) == ("intel", "intel-gpu", "onnx")


@pytest.mark.parametrize(
    ("machine", "target", "warned"),
    [
        (PC, "intel", False),
        (PC, "arm", True),
        (PC, "jetson", True),
        (arm("Raspberry Pi 5 Model B"), "rpi5", False),
        (arm("Raspberry Pi Compute Module 5 Rev 1.0"), "rpi5", False),
        (arm("Raspberry Pi 5 Model B"), "rpi4", True),
    ],
)
def test_another_machines_times_do_not_pass_for_the_targets(machine, target, warned):
    assert bool(about_machine(machine, load_devices()[target].target)) == warned


def test_doctor_here(capfd):
    import onnxruntime

    (checkup,) = invoke(capfd, "doctor", "--json").json["machines"]
    found = {entry["runtime"]: entry for entry in checkup["runtimes"]}
    assert found["onnxruntime"]["version"] == onnxruntime.__version__
    assert found["tflite"]["usable"] and "CPU" in found["openvino"]["devices"]
    assert set(checkup["targets"]) <= load_devices().keys()


@pytest.mark.parametrize(
    ("compatible", "chip", "best"),
    [
        ("radxa,rock-5a\0rockchip,rk3588s\0", "rk3588", ("rk3588", "arm", "onnx")),
        ("rockchip,rk3566-evb2\0rockchip,rk3566\0", "rk3566", ("rk3566", "arm", "onnx")),
        ("pine64,rockpro64\0rockchip,rk3399\0", "rk3399", ("arm", "onnx")),
        ("fsl,imx93-11x11-evk\0fsl,imx93\0", "imx93", ("imx93", "arm", "onnx")),
        ("toradex,verdin-imx8mp\0fsl,imx8mp\0", "imx8mp", ("imx8mp", "arm", "onnx")),
    ],
)
def test_a_chip_with_an_npu(tmp_path, compatible, chip, best):
    soc = sensors(tmp_path, {"proc/device-tree/compatible": compatible}).machine()["soc"]
    assert soc == chip
    assert fitting(replace(PC, arch="aarch64", soc=soc), [], load_devices()) == best
