"""A bundle's model.h, read back by a C and a C++ compiler."""

from dataclasses import replace
from pathlib import Path

import needs
import numpy as np
import pytest

from edgecnn.board.spec import HeadSpec, Tensor, Weights
from edgecnn.export.header import render_header

INCLUDE = Path(__file__).parents[2] / "native/include"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-I", INCLUDE]


@pytest.fixture
def output_of(run, tmp_path):
    def output_of(header, body, language=("cc", "-std=c99")):
        (tmp_path / "model.h").write_text(header, "ascii")
        includes = '#include <stdio.h>\n#include "model.h"\n#include "model.h"\n'
        (tmp_path / "main.c").write_text(f"{includes}int main(void) {{ {body} return 0; }}\n")
        run(needs.program(language[0]), language[1], *STRICT, "main.c", cwd=tmp_path)
        return run(tmp_path / "a.out", encoding="utf-8")

    return output_of


@pytest.mark.parametrize("language", [("cc", "-std=c99"), ("c++", "-std=c++11")])
def test_text_stays_text(bundle, output_of, language):
    labels = ('say "hi"\\', "*/ #error /*", "what??/", "two\nlines", "é1 猫 🐈", "%s\t\x017", "")
    manifest = bundle("yolov8", "arm").manifest
    manifest = replace(manifest, model='*/ "\n#error', labels=labels, head=HeadSpec("yolov8", 7))
    body = (
        'for (int i = 0; i < MODEL_CLASSES; i++) printf("%s|", model_labels[i]);'
        'printf("%s", MODEL_NAME);'
    )
    printed = output_of(render_header(manifest), body, language)
    assert printed.split("|") == [*labels, manifest.model]


def test_classes_without_names_get_their_numbers(bundle, output_of):
    header = render_header(replace(bundle("classifier", "arm").manifest, labels=None))
    assert output_of(header, "puts(model_labels[1]);") == "1\n"


def test_a_program_can_tell_random_weights_from_trained_ones(bundle, output_of):
    trained = bundle("classifier", "arm").manifest
    random = replace(trained, weights=Weights("random", warning="The weights are random."))
    body = 'printf("%d", MODEL_TRAINED);'
    assert [output_of(render_header(each), body) for each in (trained, random)] == ["1", "0"]


def test_a_raw_output_can_be_dequantised(bundle, output_of):
    maps = Tensor("maps", (1, 5, 2, 3), "int8", True, 0.0039, -128)
    outputs = Tensor("plain", (1, 2)), maps
    manifest = replace(bundle("raw", "arm").manifest, outputs=outputs, source_outputs=())
    body = """
        const int sizes[MODEL_OUTPUTS] = MODEL_OUTPUT_SIZES;
        const struct { int start, stop; float scale; } fields[] = MODEL_OUTPUT_1_FIELDS;
        printf("%d %d %d %d ", MODEL_IS_DETECTOR, MODEL_OUTPUT_0_BYTES, sizes[0], sizes[1]);
        printf("%.9g ", (float)(77-MODEL_OUTPUT_1_ZERO_POINT) * MODEL_OUTPUT_1_SCALE);
        printf("%.9g ", (float)(77-MODEL_OUTPUT_1_ZERO_POINT) * fields[0].scale);
    """
    printed = np.array(output_of(render_header(manifest), body).split(), np.float32)
    real = maps.decode(np.full(maps.stored_shape, 77, np.int8)).flat[0]
    assert printed.tolist() == [0, 8, 8, 30, real, real]


@pytest.mark.parametrize("use", ["(void)model_output;", "(void)MODEL_OUTPUT_0_FIELD_COUNT;"])
def test_a_program_that_reads_a_cut_output_as_a_whole_does_not_build(bundle, output_of, use):
    assert not output_of((bundle("yolov8", "onnx").path / "model.h").read_text(), use)
    with pytest.raises(AssertionError, match="undeclared"):
        output_of((bundle("yolov8", "arm").path / "model.h").read_text(), use)


def test_two_models_in_one_file_do_not_pass_for_one(bundle, output_of):
    both = "".join((bundle(head, "arm").path / "model.h").read_text() for head in ("raw", "yolov8"))
    with pytest.raises(AssertionError, match="redefin"):
        output_of(both, "")
