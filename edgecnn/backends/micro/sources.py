"""The files that a firmware project adds to its build."""

from pathlib import Path

from edgecnn.backends.micro.operators import RESOLVER_CALLS
from edgecnn.backends.tflite.file import operator_names

_NOTE = "/* Written by `edgecnn export`. Do not edit. */\n"
_BYTES_IN_A_LINE = 24


def write(model: Path, folder: Path) -> None:
    content = model.read_bytes()
    lines = (content[at : at + _BYTES_IN_A_LINE] for at in range(0, len(content), _BYTES_IN_A_LINE))
    with (folder / "model_data.c").open("w", encoding="ascii") as file:
        file.write(
            f'{_NOTE}#ifdef __cplusplus\nextern "C"\n#endif\n'
            f"const unsigned char model_data[{len(content)}] __attribute__((aligned(16))) = {{\n"
        )
        file.writelines(f"{','.join(map(str, line))},\n" for line in lines)
        file.write("};\n")

    calls = [RESOLVER_CALLS[name] for name in operator_names(model)]
    added = " &&\n           ".join(f"resolver.{call}() == kTfLiteOk" for call in sorted(calls))
    (folder / "resolver.h").write_text(
        f"{_NOTE}#pragma once\n\n"
        '#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"\n\n'
        f'extern "C" const unsigned char model_data[{len(content)}];\n\n'
        f"using ModelResolver = tflite::MicroMutableOpResolver<{len(calls)}>;\n\n"
        "/* Only the model's own operators, so that the linker leaves out the rest. */\n"
        "inline bool add_model_operators(ModelResolver &resolver) {\n"
        f"    return {added or 'true'};\n}}\n",
        "ascii",
    )
    (folder / "example.cc").write_bytes(Path(__file__).with_name("example.cc").read_bytes())
