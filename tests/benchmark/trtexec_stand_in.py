"""A stand-in for trtexec: its options and its files, with made-up times.

ONNX Runtime gives the outputs. Files in the home folder steer it: `version` holds its banner's
number, and `faulty` the start of the names of layers that go wrong unless they are pinned to fp32.
"""

import json
import sys
import time
from pathlib import Path

KNOWN = {
    *("-h", "--onnx", "--saveEngine", "--loadEngine", "--workspace", "--fp16", "--exposeDMA"),
    *("--warmUp", "--duration", "--iterations", "--exportTimes", "--exportProfile", "--noTF32"),
    *("--loadInputs", "--exportOutput", "--timingCacheFile", "--int8", "--calib", "--useDLACore"),
    "--allowGPUFallback",
}
LATER = {"--memPoolSize", "--precisionConstraints", "--layerPrecisions", "--layerOutputTypes"}
SINCE_11 = {"--includeDataTransfers", "--noCudaGraph", "--noSpinWait"}
UNTIL_11 = {"--workspace", "--fp16", "--int8", "--calib", *LATER} - {"--memPoolSize"}
HOME = Path.home()


def setting(name, usual=None):
    return (HOME / name).read_text() if (HOME / name).exists() else usual


def fail(reason):
    print(f"[01/01/2024-00:00:00] [E] {reason}\n&&&& FAILED")
    sys.exit(1)


def build(options):
    with (HOME / "builds").open("a") as log:
        print(*sys.argv[1:], file=log)
        if "--calib" in options:
            print(Path(options["--calib"]).read_text().split()[0], file=log)
    if setting("hang") is not None:
        time.sleep(100)
    if setting("refuse") is not None:
        fail("Failed to parse onnx file")
    Path(options["--timingCacheFile"]).touch()
    model = Path(options["--onnx"]).read_bytes()
    if setting("faulty") and "--fp16" in options:
        model = spoilt(model, options.get("--layerPrecisions", ""))
    Path(options["--saveEngine"]).write_bytes(b"engine" + model)


def spoilt(content, pinned):
    import onnx

    model = onnx.load_from_string(content)
    for node in model.graph.node:
        if node.name.startswith(setting("faulty")) and f"{node.name}:fp32" not in pinned:
            node.op_type = node.op_type.replace("Relu", "Abs")
    return model.SerializeToString()


def answer(model, options):
    import numpy as np
    from tensorrt_stand_in import session

    runner, files = (
        session(model),
        dict(x.rsplit(":", 1) for x in options["--loadInputs"].split(",")),
    )
    feeds = {
        x.name: np.fromfile(files[x.name], "u1" if "uint8" in x.type else "f4").reshape(x.shape)
        for x in runner.get_inputs()
    }
    entries = (
        f'{{ "name" : "{y.name}"\n  , "dimensions" : "{"x".join(map(str, values.shape))}"\n'
        f'  , "values" : [ {", ".join(format(v, "g") for v in values.ravel())} ]\n  }}\n'
        for y, values in zip(runner.get_outputs(), runner.run(None, feeds))  # noqa: B905
    )
    Path(options["--exportOutput"]).write_text(f"[\n  {', '.join(entries)}]\n")


def main():
    options, version = (
        dict(word.partition("=")[::2] for word in sys.argv[1:]),
        setting("version", "8201"),
    )
    print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec")
    print("[01/01/2024-00:00:00] [I] Selected Device: NVIDIA Tegra X1")
    known, transfers_ms = KNOWN if version == "8201" else KNOWN | LATER, 1
    if int(version) >= 110000:
        known, transfers_ms = (
            (known | SINCE_11) - UNTIL_11,
            int("--includeDataTransfers" in options),
        )
    for option in options.keys() - known:
        fail(f"Unknown option: {option}")
    if "--onnx" in options:
        build(options)
    if "--loadEngine" in options:
        engine = Path(options["--loadEngine"])
        if not engine.exists() or not engine.read_bytes().startswith(b"engine"):
            fail("Engine set up failed")
    if "--exportOutput" in options:
        answer(engine.read_bytes()[len("engine") :], options)
    if "--exportTimes" in options:
        # The warm-up is in the file too. Its calls take 50 ms, and the rest 10.
        warm_up, rows, now = int(options["--warmUp"]), [], 0
        while now <= warm_up + 1000 * int(options["--duration"]):
            ms = 50 if now < warm_up or not rows else 10
            rows.append(
                {"startComputeMs": now, "computeMs": ms - 1, "latencyMs": ms - 1 + transfers_ms}
            )
            now += ms
        Path(options["--exportTimes"]).write_text(json.dumps(rows))
        time.sleep(int(options["--duration"]) * bool(setting("real-time")))
    if "--exportProfile" in options:
        manifest = next(HOME.glob(".cache/edgecnn/received/*/manifest.json"))
        layers = json.loads(manifest.read_text())["layers"]
        rows = [{"name": f"{layer['name']} + relu", "averageMs": 3} for layer in layers]
        Path(options["--exportProfile"]).write_text(json.dumps([{"count": 100}, *rows]))


if __name__ == "__main__":
    main()
