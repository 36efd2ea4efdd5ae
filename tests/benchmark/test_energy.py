"""Power, from stand-ins that have the sensors' own formats. They prove no board's energy."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import boards
import pytest
from cli_runner import invoke
from loopback import script

from edgecnn.benchmark.depthwise import blocks
from edgecnn.board.agent import power

OLD, NEW = "sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0", "sys/bus/i2c/drivers/ina3221"
RAPL = "sys/class/powercap/intel-rapl"


def meter(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return power.Meter(str(root))


def rail(chip, channel, label, millivolts, milliamperes):
    stem = f"{NEW}/1-004{chip}/hwmon/hwmon{chip + 3}"
    names = (f"in{channel}_label", f"in{channel}_input", f"curr{channel}_input")
    values = (label, millivolts, milliamperes)
    return {f"{stem}/{name}": value for name, value in zip(names, values, strict=True)}


NANO = {f"{OLD}/rail_name_0": "POM_5V_IN", f"{OLD}/in_power0_input": 4250}
NANO |= {f"{OLD}/rail_name_1": "POM_5V_GPU", f"{OLD}/in_power1_input": 1800}
SUM = rail(0, 7, "sum of shunt voltages", 9, 9)
ORIN_NANO = rail(0, 1, "VDD_IN", 5000, 1200) | rail(0, 2, "VDD_CPU_GPU_CV", 5000, 400) | SUM
PART = rail(0, 1, "VDD_GPU_SOC", 20000, 200) | rail(0, 2, "VDD_CPU_CV", 20000, 50)
AGX = (
    PART
    | rail(0, 3, "VIN_SYS_5V0", 5000, 800)
    | rail(1, 1, "NC", 0, 0)
    | rail(1, 2, "VDDQ_VDD2_1V8AO", 5000, 100)
)


@pytest.mark.parametrize(
    ("files", "watts"),
    [
        (NANO, 4.25),
        (ORIN_NANO, 6),
        (AGX, 9),
        (PART, None),
        (rail(0, 1, "VDD_IN", 5000, ""), None),
        ({}, None),
    ],
)
def test_a_jetsons_whole_module_or_nothing(tmp_path, files, watts):
    found = meter(tmp_path, files)
    assert found.watts() == watts and (found.sensor is None) == (watts is None)


def test_rapl_counts_packages_once_and_wraps(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(
        power, "time", SimpleNamespace(monotonic=lambda: now.append(now[-1] + 2) or now[-1])
    )
    files = {f"{RAPL}:0/name": "package-0", f"{RAPL}:0/max_energy_range_uj": 99_999_999}
    files |= {f"{RAPL}:0/energy_uj": 90_000_000, f"{RAPL}:0:0/name": "core"}
    found = meter(tmp_path, files)
    (tmp_path / f"{RAPL}:0/energy_uj").write_text("20000000\n")
    assert found.watts() == 15
    (tmp_path / f"{RAPL}:0/energy_uj").unlink()
    assert power.Meter(str(tmp_path)).sensor is None


@pytest.fixture
def pi(lab):
    """It takes 2.5 W, and 3 more while a second Python runs."""
    board = lab.add("pi", boards.old_python())
    script(
        board.folder / "bin/vcgencmd",
        '[ "$1" = pmic_read_adc ] || exit 1',
        f"amperes=-2; for pid in $(/bin/cat {board.folder}/pids); do",
        "[ -d /proc/$pid ] && amperes=$((amperes + 3)); done",
        'echo "   3V3_SYS_A current(1)=0.50000000A"',
        'echo "  VDD_CORE_A current(7)=$amperes.00000000A"',
        'echo "   3V3_SYS_V volt(9)=3.00000000V"',
        'echo "  VDD_CORE_V volt(15)=1.00000000V"',
        'echo "     EXT5V_V volt(24)=5.09066000V"',
    )
    return board


@pytest.mark.slow
def test_bench_and_the_report_give_watts_and_millijoules(capfd, model, bundle, pi):
    words = ("--host", "pi", "--duration", 0.05, "-o", "pi.json", "-o", "pi.csv")
    shown = invoke(capfd, "bench", bundle("arm"), *words)
    assert "2.50 W (the PMIC's rails)" in shown.out and "mJ per frame" in shown.out
    [result] = json.loads(Path("pi.json").read_text())["results"]
    energy = result["energy"]
    assert (energy["watts"], energy["idle_watts"]) == (5.5, 2.5)
    assert energy["millijoules_above_idle"] == pytest.approx(energy["millijoules"] * 3 / 5.5)
    assert energy["millijoules"] / 5.5 > min(result["samples_ms"]) / 10
    assert next(csv.DictReader(Path("pi.csv").read_text().splitlines()))["watts"] == "5.5"
    assert invoke(capfd, "report", "pi.json", "-o", "pi.html").status == 0
    assert '<td class="n">5.50</td>' in Path("pi.html").read_text()


@pytest.mark.slow
def test_through_trtexec(capfd, bundle, lab, pi):
    nano = boards.jetpack(lab, "nano", 4)
    (nano.home / "real-time").write_text("yes")
    text = (pi.folder / "bin/vcgencmd").read_text().replace(str(pi.folder), str(nano.folder))
    script(nano.folder / "bin/vcgencmd", text)
    words = ("--host", "nano", "--duration", 1, "--json")
    [result] = invoke(capfd, "bench", bundle("jetson-nano"), *words).json["results"]
    assert list(result["energy"].values()) == pytest.approx([5.5, 2.5, 55, 30], rel=0.15)


@pytest.mark.slow
def test_the_depthwise_study_gives_each_blocks_energy(capfd, model, pi, monkeypatch):
    monkeypatch.setattr(blocks, "TYPICAL", blocks.TYPICAL[:1])
    words = ("--target", "arm", "--host", "pi", "--duration", 0.02, "-o", "study.json")
    assert "separable mJ" in invoke(capfd, "depthwise", *words).out
    [row] = json.loads(Path("study.json").read_text())["rows"]
    assert None not in (row["dense_millijoules"], row["separable_millijoules"])
    assert invoke(capfd, "report", "study.json", "-o", "study.html").status == 0
    assert "separable mJ" in Path("study.html").read_text()


def test_without_a_sensor_it_is_unknown(capfd, model, bundle, lab):
    lab.add("pi", boards.old_python())
    shown = invoke(
        capfd, "bench", bundle("arm"), "--host", "pi", "--duration", 0.02, "-o", "pi.json"
    )
    [result] = json.loads(Path("pi.json").read_text())["results"]
    if result["conditions"]["power_sensor"]:
        pytest.skip("this machine has a sensor")
    assert result["energy"] is None and "idle power" in shown.out.partition("unknown")[2]
