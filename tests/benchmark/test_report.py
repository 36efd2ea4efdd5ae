import base64
import copy
import csv
import json
import re
from dataclasses import asdict, replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cli_runner import invoke

from edgecnn.benchmark import storage
from edgecnn.benchmark.bench import BenchOptions, run_bench
from edgecnn.benchmark.report import charts, render, tradeoff
from edgecnn.benchmark.report.tradeoff import comparable
from edgecnn.benchmark.results import Bench
from edgecnn.board.bundle import open_bundle
from edgecnn.board.manifest import Accuracy
from edgecnn.remote.board import Host

NAME = '=1+1,"<script>x</script>" $a_$ 模型'
# Format 1 with made-up figures. Users have such files, so these two are never to be changed.
FORMAT_1 = [
    Path(__file__).parents[1] / f"released/stored/results/{kind}-made-up.json"
    for kind in ("bench", "depthwise")
]


@pytest.fixture(scope="module")
def measured(bundle):
    result = run_bench(
        [open_bundle(bundle("onnx"))], [Host()], BenchOptions([1], 0.02, layers=True)
    )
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
    accuracy, overview, _, heated = page.charts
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


def scored(timing, count):
    """Slower ones are mostly more accurate, on two boards."""
    rng = np.random.default_rng(0)
    for number, ms in enumerate(np.geomspace(3, 90, count).tolist()):
        share = min(0.5 + 0.09 * np.log(ms) + rng.normal(0, 0.03), 0.99)
        yield replace(
            timing,
            bundle=f"out/mobilenetv2_100-{96 + 8 * number}-int8",
            machine=replace(timing.machine, host=f"pi{4 + number % 2}"),
            accuracy=Accuracy("top1", 800, share, float(share)),
            p90_ms=ms,
            p90_interval=(0.97 * ms, 1.05 * ms),
        )


@pytest.mark.parametrize("width", [charts.WIDE, charts.NARROW])
@pytest.mark.parametrize("count", [3, 60])
def test_the_chart_names_what_matters_with_no_overlap(count, width):
    timings = list(scored(storage.load(FORMAT_1[0]).results[0], count))
    points = tradeoff.points(timings)
    beaten = [
        p
        for p in points
        if any(
            q.device == p.device and q.place[0] < p.place[0] and q.share > p.share for q in points
        )
    ]
    assert set(tradeoff.front(points)) == set(points) - set(beaten)
    fitting = [p for p in points if p.place[0] <= 33 and p.device.startswith("pi4")]
    best = max(fitting, key=lambda p: p.share)
    [group] = comparable([Bench(results=timings, budget_ms=33)])
    assert f"within 33.0 ms is {best.name}:" in tradeoff.sentences(group)[0]
    with charts.style():
        figure = tradeoff.chart(points, timings, "top1", 33, width)
        boxes = {text.get_text(): text.get_window_extent() for text in figure.axes[0].texts}
    assert best.name in boxes and len(boxes) >= min(count, 12)
    assert all(box.count_overlaps(list(boxes.values())) == 1 for box in boxes.values())


def bench_of(*rows, **more):
    """Each row is a name, a score, a number of images and a data set's hash."""
    timing = storage.load(FORMAT_1[0]).results[0]
    results = (
        replace(timing, bundle=name, sha256=name, accuracy=Accuracy("top1", count, 1, share, data))
        for name, share, count, data in rows
    )
    return Bench(results=tuple(results), **more)


def test_each_data_set_has_its_own_front_and_its_own_best():
    pets = bench_of(("cats", 0.7, 500, "a"), ("dogs", 0.8, 500, "a"))
    page = render([pets, bench_of(("digits", 0.99, 500, "b"))])
    found = re.findall(r"most accurate on (data set \d) is (\w+)", page)
    assert found == [("data set 1", "dogs"), ("data set 2", "digits")]
    assert page.count("<picture>") == 2 and "99.0% top-1, data set 2" in page
    assert "do not record" not in page


def test_results_that_do_not_name_their_images_are_grouped_with_care():
    benches = [
        bench_of(("a", 0.7, 500, None), ("b", 0.8, 500, None), ("c", 0.9, 20, None)),
        bench_of(("d", 0.7, 500, None), ("e", 0.8, 499, None), summary="A search.", budget_ms=9),
        bench_of(("f", 0.7, 500, "a")),
    ]
    groups = comparable(benches)
    found = [("".join(t.bundle for t in g.timings), g.certain, g.budget_ms) for g in groups]
    assert found == [("ab", False, None), ("c", True, None), ("de", True, 9), ("f", True, None)]
    assert "do not record" in tradeoff.sentences(groups[0])[0]


def test_warnings_come_before_the_charts_and_are_not_folded():
    timing = replace(storage.load(FORMAT_1[0]).results[0], warnings=("It is emulated.",))
    drifting = replace(timing, bundle="shaky", warnings=(*timing.warnings, "It drifted."))
    top = re.split("<details|<img", render([Bench(results=(timing, drifting))]))[0]
    assert top.count("It is emulated.") == 1 and re.search(r"shaky[^<]*: It drifted", top)
