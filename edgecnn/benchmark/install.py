"""What a machine lacks for a runtime, and how to install it."""

from edgecnn.benchmark.boards import MODULES, Board

_EXTRAS = {"openvino": "intel", "tflite": "arm", "onnxruntime": "onnx"}
_VENV = "~/.edgecnn-venv"


def lack(board: Board, runtime: str) -> str | None:
    """Why the machine's Python cannot run bundles for `runtime`, and what to do about it."""
    if board.python_version < (3, 8):
        return (
            f"Its Python is {board.machine.python}, and running a model needs 3.8 or later. "
            f"Install one, and make {_VENV} a virtual environment of it."
        )
    if not board.modules.intersection(MODULES[runtime]):
        return f"{runtime} is not installed. {how_to_install(board, runtime)}"
    if "numpy" not in board.modules:
        return f"numpy is not installed. {_pip(board, 'numpy')}"
    return None


def how_to_install(board: Board, runtime: str) -> str:
    if runtime == "tensorrt" and board.machine.l4t is None:
        return "It comes with JetPack, on a Jetson: give --host with one."
    if runtime == "tensorrt":
        return (
            "Run there: sudo apt install nvidia-jetpack. A virtual environment sees it only if "
            "made with --system-site-packages."
        )
    if board.host.name is None:
        return f"In a checkout of edgecnn, run: pip install '.[{_EXTRAS[runtime]}]'"
    if runtime != "tflite":
        return _pip(board, runtime)
    # LiteRT has no wheels for 32-bit ARM or Python 3.8, and its predecessor none for numpy 2.
    old = board.machine.arch.startswith("armv") or board.python_version < (3, 10)
    return _pip(board, "tflite-runtime 'numpy<2'" if old else "ai-edge-litert")


def _pip(board: Board, packages: str) -> str:
    create = f"python3 -m venv --system-site-packages {_VENV} && " * (board.python == "python3")
    return f"Run there: {create}{_VENV}/bin/python3 -m pip install {packages}"
