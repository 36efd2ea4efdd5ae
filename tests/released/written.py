"""What counts in each kind of file that a command writes."""

import csv
import json
import re


def content(file):
    if file.suffix == ".json":
        return json.loads(file.read_bytes())
    if file.suffix == ".csv":
        return next(csv.reader(file.read_text("utf-8").splitlines()))
    if file.suffix == ".h":
        return re.findall(r"\b(?:MODEL|model)_\w+", file.read_text("utf-8"))
    if file.suffix == ".html":
        text = re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", file.read_text("utf-8"))
        return re.findall(r"\w+(?:[./-]\w+)*", text)
    return file.stat().st_size
