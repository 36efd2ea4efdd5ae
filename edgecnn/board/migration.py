"""From a manifest of format 1 or 2 to one of today's. No other module knows of those formats.

Their int8 files hold an output whole, with each of its *fields* divided by a *gain*. If the head
has a `stride`, further outputs hold the boxes again, and perhaps the keypoints, relative to cells.
"""

from __future__ import annotations

from typing import Any, Dict

from .manifest import FORMAT

Json = Dict[str, Any]


def migrated(document: Any) -> Any:
    """Parsed JSON with today's keys, though `format` stays. Raises ValueError if it is damaged."""
    if not isinstance(document, dict) or document.get("format") == FORMAT:
        return document
    try:
        checked = document.get("verification") or document.get("calibration")
        return {
            **document,
            "outputs": list(map(_with_parts, document["outputs"])),
            "source_outputs": _source_outputs(document),
            "c_head": None,  # only C reads it, through its own migration
            "holds_user_sample": bool(checked and not checked["generated"]),
        }
    except KeyError as error:
        raise ValueError(f"{error} is missing or wrong") from error
    except (TypeError, AttributeError, IndexError, ZeroDivisionError) as error:
        raise ValueError("'outputs', 'head' or 'verification' has the wrong form") from error


def _with_parts(output: Json) -> Json:
    """The first release wrote none. It judged an output by its fields."""
    if output.get("parts") or not output.get("fields"):
        return output
    parts = [{"spans": [_span(field)], "guessed": True} for field in output["fields"]]
    return {**output, "channel_axis": output["field_axis"], "parts": parts}


def _span(field: Json) -> list[int]:
    return [field["start"], field["stop"], 1]


def _source_outputs(document: Json) -> list[Json]:
    head, tensors, size = document["head"], document["outputs"], document["preprocessing"]
    further = ["boxes"] if head.get("stride") else []
    if "cell_points" in head.get("traits", ()):
        further.append("keypoints")
    own = len(tensors) - len(further)
    if not further and all(f["gain"] == 1 for y in tensors for f in y.get("fields", ())):
        return []
    outputs = [_source_output(index, tensor) for index, tensor in enumerate(tensors[:own])]
    if further:
        cells = {kind: own + place for place, kind in enumerate(further)}
        outputs[0] = _source_output(0, tensors[0], head, cells)
        outputs[0]["grids"] = {
            "height": size["height"],
            "width": size["width"],
            "stride": head["stride"],
            "anchors": head["boxes"],
            "sizes": head["priors"],
        }
    return outputs


def _source_output(
    index: int, tensor: Json, head: Json | None = None, cells: dict[str, int] | None = None
) -> Json:
    """`cells` are the numbers of the further outputs, by what they hold."""
    axis = tensor.get("field_axis", 0)
    pieces: dict[object, Json] = {}
    for field in tensor.get("fields", ()):
        piece = {"tensor": index, "axis": axis, "factor": field["gain"]}
        if head and cells and (kind := _quantity(field["start"], head)) in cells:
            boxes = "corners" if "corners" in head["traits"] else "centres"
            piece = {"tensor": cells[kind], "axis": 1, "coding": boxes if kind == "boxes" else kind}
        same = pieces.setdefault(tuple(piece.values()), {**piece, "spans": []})
        same["spans"].append(_span(field))
    listed = list(pieces.values()) or [{"tensor": index}]
    return {"name": tensor["name"], "shape": tensor["shape"], "axis": axis, "pieces": listed}


def _quantity(start: int, head: Json) -> str:
    beyond = start - 4 - head["classes"]
    if head["keypoints"] and beyond >= 0 and not beyond % head["keypoints"][1]:
        return "keypoints"
    return "" if start else "boxes"
