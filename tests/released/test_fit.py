"""The folder that `fit` left at commit 060f156 opens whole, and a search goes on in it.

The machine's name and system are replaced in it. The search is `SEARCH` with `--fps 1`.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from cli_runner import invoke
from released.recorded import STORED, assert_holds
from released.written import content

from edgecnn.benchmark import storage
from edgecnn.runtime import load

pytestmark = pytest.mark.usefixtures("workspace")

FOLDER = STORED / "fit-onnx"
SEARCH = """fit classifier.onnx --target onnx --head classifier --scale 1/255 --labels labels.txt
--calib tints --eval tints --threads 1 --duration 0.001 --frames rgb:16x16 --json"""


def test_its_winner_and_its_candidates_open(capfd):
    bundles = [FOLDER / "best", *FOLDER.glob("candidates/*/bundle")]
    assert len(bundles) == 3
    for bundle in bundles:
        manifest = content(bundle / "manifest.json")
        shown = invoke(capfd, "inspect", bundle, "--json").json
        assert_holds(shown, manifest, tolerance=0)
        assert load(bundle).predict("tints/test/blue/0.png")[0].label == "blue"
    assert invoke(capfd, "eval", FOLDER / "best", "tints", "--json").json["top1"] == 1


def test_its_results_keep_every_value_and_make_a_report(capfd):
    stored = content(FOLDER / "results.json")
    loaded = asdict(storage.load(FOLDER / "results.json"))
    assert_holds(json.loads(json.dumps(loaded)), stored, tolerance=0)
    assert invoke(capfd, "report", FOLDER / "results.json").status == 0
    page = Path("report.html").read_text("utf-8")
    assert stored["summary"] in page and stored["results"][0]["warnings"][0] in page


@pytest.mark.slow
def test_the_search_runs_again_in_it(capfd):
    here = Path(shutil.copytree(FOLDER, "fit-onnx"))
    before = content(here / "fit.json")
    for entry in (before["chosen"], *before["candidates"]):
        entry |= dict.fromkeys(("p50_ms", "p90_ms", "fps"), "<number>")
    before["candidates"][0]["path"], before["summary"] = "<string>", ["<each>", "<string>"]
    assert_holds(invoke(capfd, *SEARCH.split(), "--fps", "1").json, before)
    assert_holds(content(here / "fit.json"), before)
    assert content(here / "candidates.csv") == content(FOLDER / "candidates.csv")
    assert load(here / "best").predict("tints/test/red/0.png")[0].label == "red"
    for bundle in FOLDER.glob("candidates/*/bundle"):
        assert invoke(capfd, "inspect", here / bundle.relative_to(FOLDER)).status == 0
