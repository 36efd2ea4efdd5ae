"""The README's own commands, on a small ResNet-18 with random weights, and the manual's links."""

import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from cli_runner import invoke
from markdown_it import MarkdownIt
from pictures import picture_folder
from reduced import reduced

from edgecnn.models.registry import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    addresses = (token.attrGet("href") or token.attrGet("src") for token in inline)
    return [urlsplit(address) for address in addresses if address]


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    titles = (found[at + 1].content for at, t in enumerate(found) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.slow
def test_the_commands(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry(), "resnet18", reduced("resnet18"))
    shutil.copy(picture_folder(Path("photos")) / "100.png", "photo.jpg")
    shorter = {"export": "--effort fast", "bench": "--duration 0.05"}
    script = "".join(token.content for token in tokens(PAGES[0]) if token.info == "sh")
    results = {}
    for line in re.findall(r"^edgecnn (.*)", script, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        result = invoke(capfd, name, *words, *shorter.get(name, "").split(), "--json").json
        results.setdefault(name, []).append(result)
        if name == "run":  # the model's own answer becomes the label
            folder = Path("labelled", str(result[0]["predictions"][0]["index"]))
            folder.mkdir(parents=True)
            shutil.copy("photo.jpg", folder)

    assert [(r["bundle"], r["precision"]) for r in results["export"]] == [
        ("resnet18-arm", "int8"),
        ("resnet18-intel", "int8"),
        ("resnet18-jetson", "fp16"),
    ]
    assert results["eval"][0]["top1"] == 1
    assert len(results["bench"][0]["results"]) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in (link for link in links(page) if not link.scheme):
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert broken == []


def test_the_readme_lists_every_page():
    assert {ROOT / link.path for link in links(PAGES[0])} >= set(PAGES[1:])
