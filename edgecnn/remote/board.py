"""A machine to run on, this one or a board."""

import errno
import hashlib
import json
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from edgecnn.board.agent.wire import Header, Message
from edgecnn.board.bundle import MANIFEST, Bundle
from edgecnn.board.engine import engines
from edgecnn.board.engines.tensorrt.options import TRTEXEC
from edgecnn.board.machine import Machine
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.files import sha256
from edgecnn.core.records import from_json
from edgecnn.devices import load_devices
from edgecnn.remote.link import Link, check_destination

# Time limits, in seconds.
SHORT_S, LONG_S, BUILD_S, TURN_S = 60.0, 600.0, 3600.0, 1800.0

_CHUNK = 1 << 19
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util, json, shutil
print("\\n" + json.dumps({
    "version": sys.version_info[:3],
    "bits": 64 if sys.maxsize > 2**32 else 32,
    "modules": [name for name in sys.argv[2:] if importlib.util.find_spec(name)],
    "trtexec": shutil.which(sys.argv[1]) or shutil.which("trtexec"),
}))
"""
_WORKER = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib, types
sys.modules["edgecnn_sent"] = types.ModuleType("edgecnn_sent")
sys.modules["edgecnn_sent"].__path__ = [sys.argv[1]]
importlib.import_module("edgecnn_sent.board.worker").main()
"""


@dataclass(frozen=True)
class Host:
    """`name` is what the user called it. Both are None for this machine."""

    name: str | None = None
    destination: str | None = None


def find_hosts(names: Sequence[str], devices: str | Path | None = None) -> list[Host]:
    """Each name is an entry of devices.yaml, or else an SSH destination. No names means here."""
    if not names:
        return [Host()]
    entries, hosts = load_devices(devices), []
    for name in dict.fromkeys(names):
        entry = entries.get(name.lower())
        destination = entry.host if entry and entry.host else name
        check_destination(destination)
        hosts.append(Host(name, destination))
    return hosts


class Board:
    """Call `connect` first, and `close` in the end."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.link = Link(host.destination)
        self.built: set[str] = set()  # the bundles, by their paths there
        self._sent: dict[Path, str] = {}

    def connect(self) -> None:
        hello = self.ask("connecting", SHORT_S, op="hello")
        self.store: str = hello["store"]
        self.python: str = (hello["venv"] or "python3") if self.host.name else sys.executable
        modules = ["numpy", *(name for engine in engines().values() for name in engine.modules)]
        found = self.probe("looking for runtimes", _PROBE, TRTEXEC, *modules)
        self.python_version: tuple[int, ...] = tuple(found["version"])
        self.modules: set[str] = set(found["modules"])
        self.trtexec: str | None = found["trtexec"]
        python = ".".join(map(str, self.python_version))
        own = {"host": self.host.name, "python": python, "bits": found["bits"]}
        self.machine = from_json(Machine, hello["machine"] | own)

    def close(self) -> None:
        self.link.close()

    def needs_trtexec(self, runtime: str) -> bool:
        """JetPack 4, which is release 32 of Linux for Tegra, is too old for our own code. Other
        boards may have TensorRT without its Python module."""
        too_old = self.python_version < (3, 8) or self.machine.l4t == "32"
        unable = too_old or not self.modules >= {"numpy", *engines()[runtime].modules}
        return unable and engines()[runtime].builds and self.trtexec is not None

    def label(self, work: str) -> str:
        return f"{self.host.name}: {work}" if self.host.name else work

    def ask(self, step: str, limit_s: float, *blobs: bytes, **request: Any) -> Header:
        """A request to the agent."""
        return self._checked(step, self.link.call(step, limit_s, request, blobs))[0]

    def probe(self, step: str, program: str, *arguments: str) -> Any:
        """Run a short Python program, which ends by printing a line of JSON."""
        command = [self.python, "-c", program, *arguments]
        reply = self.ask(step, LONG_S, op="execute", command=command)
        lines = reply["output"].strip().splitlines() or [_ending(reply["status"])]
        answers = [line for line in lines if line.startswith("{")]
        if reply["status"] or not answers:
            raise EdgeCNNError(f"{self.python} failed while {step}: {lines[-1]}")
        return json.loads(answers[-1])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other job runs on the board, and keep others waiting meanwhile."""
        if self.host.name is None:
            yield
            return
        deadline = time.monotonic() + TURN_S
        with progress.stage(self.label("Waiting for another job")):
            while not self.ask("waiting for a turn", SHORT_S, op="lock")["taken"]:
                if time.monotonic() > deadline:
                    raise EdgeCNNError(
                        f"Another edgecnn job has held the board for {TURN_S:.0f} s. "
                        "Try again when it has ended."
                    )
                time.sleep(0.5)
        try:
            yield
        finally:
            self._tidy("unlock")

    def place(self, bundle: Bundle, keep: bool = True) -> str:
        """The bundle's path on the machine. Unless `keep`, it is removed there at the end, as is
        one that holds a user's sample."""
        keep = keep and not bundle.manifest.holds_user_sample
        names = [MANIFEST, *bundle.manifest.files]
        return self.send(bundle.path, names, f"'{bundle.path.name}'", keep)

    @contextmanager
    def worker(self) -> Iterator[None]:
        """A fresh process for `work` to talk to."""
        folder = Path(__file__).parents[1]
        files = (file for part in ("core", "board") for file in (folder / part).rglob("*.py"))
        names = [file.relative_to(folder).as_posix() for file in files]
        code = self.send(folder, names, "edgecnn's code", keep=True)
        self.ask("starting Python", SHORT_S, op="start", command=[self.python, "-c", _WORKER, code])
        try:
            yield
        finally:
            self._tidy("stop")

    def work(
        self,
        step: str,
        limit_s: float,
        *blobs: bytes,
        done: Callable[[float], None] = lambda share: None,
        **request: Any,
    ) -> Message:
        """A request to the worker."""
        reply = self.link.call(step, limit_s, {"op": "relay", "request": request}, blobs, done)
        return self._checked(step, reply)

    def _tidy(self, op: str) -> None:
        if not self.link.lost:
            self.ask("tidying up", SHORT_S, op=op)

    def send(self, folder: Path, names: Sequence[str], what: str, keep: bool) -> str:
        if self.host.name is None:
            return str(folder.resolve())
        if folder in self._sent:
            return self._sent[folder]
        hashes = {name: sha256(folder / name) for name in sorted(names)}
        sizes = {name: (folder / name).stat().st_size for name in hashes}
        digest = hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:32]
        size = sum(sizes.values())
        step, named = f"sending {what} ({decimal(size)})", {"digest": digest, "hashes": hashes}
        path = self.ask(step, LONG_S, op="offer", size=size, keep=keep, **named)["path"]
        if path is None:
            chunks = [(name, at) for name in hashes for at in range(0, sizes[name] or 1, _CHUNK)]
            for name, at in progress.track(chunks, self.label(f"Sending {what}"), len(chunks)):
                with (folder / name).open("rb") as file:
                    file.seek(at)
                    self.ask(step, SHORT_S, file.read(_CHUNK), op="write", name=name)
            path = self.ask(step, LONG_S, op="finish", keep=keep, **named)["path"]
        self._sent[folder] = path
        return self._sent[folder]

    def _checked(self, step: str, message: Message) -> Message:
        reply = message[0]
        if reply.get("errno") in _FULL:
            raise EdgeCNNError(
                f"There was no space left while {step}. Free some there: {self.store} holds "
                "earlier bundles, and is safe to delete."
            )
        if "errno" in reply:
            raise EdgeCNNError(f"Failed while {step}: {reply['error']}. Put that right and retry.")
        if "error" in reply:
            raise EdgeCNNError(reply["error"])
        if "died" in reply:
            said = self.link.last_words()
            raise EdgeCNNError(
                f"Python stopped while {step}: {_ending(reply['died'])}. "
                + (f"It said: {said}. " if said else "")
                + (
                    f"`edgecnn doctor` checks the runtimes, and {option('verbose')} shows all "
                    "that they print."
                )
            )
        return message


def _ending(status: int | None) -> str:
    if status == -signal.SIGKILL:
        return "it was killed, most likely for want of memory"
    if status is not None and status < 0:
        return str(signal.strsignal(-status)).lower()
    return f"exit status {status}"
