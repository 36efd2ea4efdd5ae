"""A stand-in for TensorRT 8.2's trtexec: its options and its files, with made-up times."""

import json
import sys
import time
from pathlib import Path

KNOWN = {
    *("-h", "--onnx", "--saveEngine", "--loadEngine", "--workspace", "--fp16", "--exposeDMA"),
    *("--warmUp", "--duration", "--iterations", "--exportTimes", "--exportProfile"),
}


def fail(reason):
    print(f"[01/01/2024-00:00:00] [E] {reason}\n&&&& FAILED")
    sys.exit(1)


def main():
    options = dict(word.partition("=")[::2] for word in sys.argv[1:])
    print("&&&& RUNNING TensorRT.trtexec [TensorRT v8201] # trtexec")
    print("[01/01/2024-00:00:00] [I] Selected Device: NVIDIA Tegra X1")
    for option in options.keys() - KNOWN:
        fail(f"Unknown option: {option}")
    if "--onnx" in options:
        with Path.home().joinpath("builds").open("a") as log:
            print(*sys.argv[1:], file=log)
        if Path.home().joinpath("hang").exists():
            time.sleep(100)
        if Path.home().joinpath("refuse").exists():
            fail("Failed to parse onnx file")
        Path(options["--saveEngine"]).write_bytes(b"engine" + Path(options["--onnx"]).read_bytes())
    if "--loadEngine" in options:
        engine = Path(options["--loadEngine"])
        if not engine.exists() or not engine.read_bytes().startswith(b"engine"):
            fail("Engine set up failed")
    if "--exportTimes" in options:
        # The warm-up is in the file too. Its calls take 50 ms, and the rest 10.
        warm_up, rows, now = int(options["--warmUp"]), [], 0
        while now <= warm_up + 1000 * int(options["--duration"]):
            ms = 50 if now < warm_up or not rows else 10
            rows.append({"startComputeMs": now, "computeMs": ms - 1, "latencyMs": ms})
            now += ms
        Path(options["--exportTimes"]).write_text(json.dumps(rows))
    if "--exportProfile" in options:
        manifest = next(Path.home().glob(".cache/edgecnn/received/*/manifest.json"))
        layers = json.loads(manifest.read_text())["layers"]
        rows = [{"name": f"{layer['name']} + relu", "averageMs": 3} for layer in layers]
        Path(options["--exportProfile"]).write_text(json.dumps([{"count": 100}, *rows]))


if __name__ == "__main__":
    main()
