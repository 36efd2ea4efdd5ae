import pytest
from cli_runner import invoke

from edgecnn import EdgeCNNError
from edgecnn.devices import find_device, load_devices

OWN = """\
devices:
  kiosk:
    description: Café counter
    base: jetson
    version: 10.10
    precisions: [int8, fp16]
    host: pi@kiosk
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "devices.yaml"


def test_the_shipped_entries(capfd, file):
    entries = {entry["name"]: entry for entry in invoke(capfd, "devices", "--json").json}
    general = [(entries[n]["runtime"], entries[n]["precisions"][0]) for n in list(entries)[:4]]
    assert general == [
        ("tensorrt", "fp16"),
        ("openvino", "int8"),
        ("tflite", "int8"),
        ("onnxruntime", "fp32"),
    ]
    assert not any(entry["host"] for entry in entries.values())


@pytest.mark.parametrize(
    "saved",
    [
        OWN,
        "\ufeff" + OWN.replace("\n", "\r\n"),
        OWN.replace("\n", "  \n\n"),
        OWN.replace("base: jetson", "Base: Jetson")
        .replace("int8", "INT8")
        .replace(" kiosk:", " Kiosk:"),
        "---\n# boards\n" + OWN.replace("10.10", '"10.10"').rstrip(),
    ],
)
def test_a_file_in_the_current_folder_adds_boards_however_it_is_saved(file, saved):
    file.write_bytes(saved.encode())
    kiosk = find_device("kiosk")
    assert (kiosk.runtime, kiosk.version, kiosk.host) == ("tensorrt", "10.10", "pi@kiosk")
    assert (kiosk.precisions, kiosk.description) == (("int8", "fp16"), "Café counter")
    assert "rpi5" in load_devices()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("version", "verison", "line 5: Unknown key 'verison'. Did you mean 'version'"),
        ("base: jetson", "base: jetsn", "Did you mean 'jetson'"),
        ("base: jetson", "base: kiosk", "Unknown base"),
        ("base: jetson", "base: arm", "tflite has no fp16"),
        ("    base: jetson\n", "", "needs a base"),
        ("host:", "version:", "'version' is given twice"),
        ("kiosk:", "../kiosk:", "names folders"),
        ("host: pi@kiosk", "threads: 0", "whole number"),
        ("    base", "\tbase", "not valid YAML"),
        ("devices:", "format: 2\ndevices:", "Upgrade edgecnn"),
        ("Café counter", "[" * 5000, "nested too deeply"),
        pytest.param("Café counter", "x" * 2**20, "over 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named(file, old, new, expected):
    file.write_text(OWN.replace(old, new), "utf-8")
    with pytest.raises(EdgeCNNError, match=expected):
        load_devices()
