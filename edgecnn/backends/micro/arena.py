"""The smallest arena in which TFLite Micro runs a file: `python arena.py FILE LEAST`.

Some kernels crash when the arena runs out, so each size is tried in a process of its own.
"""

import os
import sys
from bisect import bisect_left
from pathlib import Path

_STEP, _MOST_BESIDE = 16, 1 << 26


def main(file: str, least: int) -> None:
    from tflite_micro import runtime

    content = Path(file).read_bytes()

    def holds(size: int) -> bool:
        if not (child := os.fork()):
            try:
                runtime.Interpreter.from_bytes(content, arena_size=size)
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1] == 0

    most = least + _MOST_BESIDE
    runtime.Interpreter.from_bytes(content, arena_size=most)  # which says why, if it cannot
    beside = 4096
    while least + beside < most and not holds(least + beside):
        beside *= 4
    sizes = range(least, least + beside + _STEP, _STEP)
    print(sizes[bisect_left(sizes, True, key=holds)])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
