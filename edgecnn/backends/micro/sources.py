"""The files that a firmware project adds to its build."""

from pathlib import Path

from edgecnn.backends.micro.operators import INT8_ALONE, RESOLVER_CALLS
from edgecnn.backends.tflite.file import ModelFile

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

    calls, headers = _registrations(ModelFile.read(model)[0])
    added = " &&\n           ".join(f"resolver.{call} == kTfLiteOk" for call in calls)
    includes = "".join(f'#include "tensorflow/lite/micro/{name}.h"\n' for name in headers)
    (folder / "resolver.h").write_text(
        f"{_NOTE}#pragma once\n\n{includes}\n"
        f'extern "C" const unsigned char model_data[{len(content)}];\n\n'
        f"using ModelResolver = tflite::MicroMutableOpResolver<{len(calls)}>;\n\n"
        "/* Only the model's own operators, so that the linker leaves out the rest. */\n"
        "inline bool add_model_operators(ModelResolver &resolver) {\n"
        f"    return {added or 'true'};\n}}\n",
        "ascii",
    )
    (folder / "example.cc").write_bytes(Path(__file__).with_name("example.cc").read_bytes())


def _registrations(file: ModelFile) -> tuple[list[str], list[str]]:
    """The resolver's calls, and the headers that they need. With the reference kernels, an int8
    registration is the general one."""
    types: dict[str, set[str]] = {}
    for operator in file.graph.operators:
        types.setdefault(file.kind(operator), set()).add(file.dtype(operator.outputs[0]))
    alone = {kind for kind in INT8_ALONE if types.get(kind) == {"int8"}}
    kernels = {kind: f"tflite::Register_{kind}_INT8()" for kind in alone}
    calls = sorted(f"{RESOLVER_CALLS[kind]}({kernels.get(kind, '')})" for kind in types)
    # The resolver's own header includes those of the rest.
    headers = [f"kernels/{kind.lower()}" for kind in ("PAD", "TRANSPOSE") if kind in alone]
    return calls, [*headers, "micro_mutable_op_resolver"]
