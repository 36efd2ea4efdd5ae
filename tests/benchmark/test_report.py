import base64
import copy
import csv
import json
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cli_runner import invoke

from edgecnn.benchmark import storage
from edgecnn.benchmark.bench import Options, run_bench
from edgecnn.board.bundle import open_bundle
from edgecnn.remote.board import Host

NAME = '=1+1,"<script>x</script>" $a_$ 模型'
# Format 1 with made-up figures. Users have such files, so these two are never to be changed.
FORMAT_1 = [
    Path(__file__).parents[1] / f"released/stored/results/{kind}-made-up.json"
    for kind in ("bench", "depthwise")
]


@pytest.fixture(scope="module")
def measured(bundle):
    result = run_bench([open_bundle(bundle("onnx"))], [Host()], Options([1], 0.02, layers=True))
    return json.loads(json.dumps(asdict(result)))


@pytest.fixture
def document(measured):
    return copy.deepcopy(measured)


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text, self.charts = set(), "", []
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        for key, value in attrs:
            if key in ("src", "href"):
                kind, _, content = value.partition(",")
                assert kind == "data:image/svg+xml;base64"  # nothing is fetched
                svg = ElementTree.fromstring(base64.b64decode(content))
                self.charts.append("".join(svg.itertext()))

    def handle_data(self, data):
        self.text += data


def test_one_page_from_several_boards_with_names_as_text(capfd, document, tmp_path):
    # As Windows editors save it.
    (tmp_path / "here.json").write_text(json.dumps(document), "utf-8-sig")
    (result,) = document["results"]
    result["bundle"] = result["layers"][0]["name"] = NAME
    result["machine"]["host"], result["warnings"] = "_pi\x07", ["<b>hot</b>"]
    result["accuracy"] = {"metric": "top1", "images": 500, "source": 0.87, "exported": 0.862}
    for number, reading in enumerate(result["conditions"]["readings"]):
        reading["temperature_c"], reading["seconds"] = 60 + 20 * bool(number), number
    document["failures"] = [{"host": "off", "subject": None, "error": "<i>refused</i>"}]
    (tmp_path / "pi.json").write_text(json.dumps(document))
    file = tmp_path / "page.html"
    run = invoke(capfd, "report", tmp_path / "here.json", tmp_path / "pi.json", "-o", file)
    assert (run.status, run.err) == (0, "")
    page = Page(file)
    assert not page.tags & {"script", "b", "i", "link"}
    for text in (NAME, "<b>hot</b>", "off: <i>refused</i>", "60 to 80 °C", "86.20%", "unknown"):
        assert text in page.text
    overview, accuracy, _, heated = page.charts
    assert NAME in overview and "small-onnx" in overview
    assert NAME in accuracy and "top-1" in accuracy and "°C" in heated


def leaves(value, path=()):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize("file", FORMAT_1, ids=lambda file: file.stem)
def test_format_1_keeps_every_value(file, tmp_path):
    result = storage.load(file)
    assert leaves(json.loads(file.read_text())).items() <= leaves(asdict(result)).items()
    storage.save(result, tmp_path / "a.csv")
    assert "A made-up board" in (tmp_path / "a.csv").read_text("utf-8")


def test_format_1_makes_a_page(capfd, tmp_path):
    assert invoke(capfd, "report", *FORMAT_1, "-o", tmp_path / "a.html").status == 0
    page = Page(tmp_path / "a.html")
    for text in ("12.5 (10.0–15.0)", "1250", "50 to 82 °C", "2.00× (1.90–2.10)", "15W"):
        assert text in page.text
    assert "-0.001" not in page.text
    assert len(page.charts) == 4 and "inconclusive" in page.charts[2]


@pytest.mark.parametrize("name", [NAME, "+a", "-a", "@a", "\t=a"])
def test_names_stay_text_in_the_csv(document, tmp_path, name):
    document["results"][0]["bundle"] = name
    (tmp_path / "a.json").write_text(json.dumps(document))
    storage.save(storage.load(tmp_path / "a.json"), tmp_path / "a.csv")
    (line,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines())
    assert (line["bundle"], line["target"]) == (f"'{name}", "onnx")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: json.dumps(d)[:200], "is damaged"),
        (lambda d: "[]", "is not a result"),
        (lambda d: json.dumps({"top1": 0.5}), "is not a result"),
        (lambda d: json.dumps(d | {"format": 2}), "Upgrade edgecnn"),
        (lambda d: json.dumps(d | {"results": [{}]}), "lacks 'bundle'"),
        (lambda d: json.dumps(d | {"results": [d["results"][0] | {"rounds": []}]}), "'rounds'"),
    ],
)
def test_a_bad_file_is_named_and_the_earlier_page_stays(capfd, document, tmp_path, spoil, message):
    (tmp_path / "bad.json").write_text(spoil(document))
    (page := tmp_path / "page.html").write_text("earlier")
    run = invoke(capfd, "report", tmp_path / "bad.json", "-o", page)
    assert run.status == 1 and "bad.json" in run.err and message in run.err
    assert page.read_text() == "earlier"
