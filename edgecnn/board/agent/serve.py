"""Answers the workstation, and ends all that it started once the workstation has gone."""

import contextlib
import fcntl
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, List, NoReturn, Optional

from .power import Meter
from .sensors import Sensors
from .store import Store
from .wire import GREETING, Header, Message, receive, send

_VENV = ".edgecnn-venv"


def open_lock() -> int:
    """The machine's lock is shared by all users, and the kernel drops it however we end."""
    file = str(Path(tempfile.gettempdir()) / "edgecnn.lock")
    with contextlib.suppress(FileExistsError):
        os.close(os.open(file, os.O_CREAT | os.O_EXCL))
        Path(file).chmod(0o444)
    return os.open(file, os.O_RDONLY | os.O_NOFOLLOW)


class Agent:
    """Each request names one of the `do_` methods. There is at most one child at a time."""

    def __init__(self) -> None:
        self._store, self._sensors = Store(), Sensors()
        self._child: Optional[subprocess.Popen[bytes]] = None
        self._child_guard = threading.RLock()
        self._turn: Optional[int] = None
        self._meter: Optional[Meter] = None
        self._heard = time.monotonic()

    def serve(self, silence_s: float) -> None:
        # The other threads go on listening however long a request takes.
        requests: queue.Queue[Message] = queue.Queue()
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()
        threading.Thread(target=self._watch, args=(silence_s,), daemon=True).start()
        sys.stdout.buffer.write(b"\n" + GREETING)
        sys.stdout.buffer.flush()
        while True:
            header, blobs = requests.get()
            try:
                if header["op"] == "relay":
                    reply, blobs = self._relay(header["request"], blobs)
                else:
                    reply, blobs = getattr(self, "do_" + header.pop("op"))(*blobs, **header), []
            except OSError as error:
                self._store.discard()
                reply, blobs = {"errno": error.errno, "error": str(error)}, []
            send(sys.stdout.buffer, reply or {}, blobs)

    def quit(self) -> NoReturn:
        self._child_guard.acquire()  # for good, so that nothing more can start
        try:
            self.do_stop()
            self._store.close()
        finally:
            os._exit(0)

    def _listen(self, requests: "queue.Queue[Message]") -> None:
        try:
            while True:
                message = receive(sys.stdin.buffer)
                self._heard = time.monotonic()
                if message[0]["op"] != "ping":
                    requests.put(message)
        finally:
            self.quit()

    def _watch(self, silence_s: float) -> None:
        """When a cable is pulled, sshd can take hours to close our input."""
        while time.monotonic() - self._heard < silence_s:
            time.sleep(silence_s / 10)
        self.quit()

    def do_hello(self) -> Header:
        self._store.sweep()
        python = Path.home() / _VENV / "bin" / "python3"
        return {
            "machine": self._sensors.machine(),
            "venv": str(python) if python.exists() else None,
            "store": str(self._store.root),
        }

    def do_sense(self) -> Header:
        return {"settings": self._sensors.settings(), "reading": self._sensors.read()}

    def do_start_meter(self) -> Header:
        self._meter = self._meter or Meter()
        if self._meter.sensor:
            self._meter.start()
        return {"sensor": self._meter.sensor}

    def do_stop_meter(self, earliest: float, latest: float) -> Header:
        return {"watts": self._meter and self._meter.stop(earliest, latest)}

    def do_lock(self) -> Header:
        descriptor = open_lock()
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return {"taken": False}
        self._turn = descriptor
        return {"taken": True}

    def do_unlock(self) -> None:
        if self._turn is not None:
            os.close(self._turn)
            self._turn = None

    def do_offer(self, **folder: Any) -> Header:
        return self._store.offer(**folder)

    def do_write(self, content: bytes, name: str) -> None:
        self._store.write(name, content)

    def do_finish(self, **folder: Any) -> Header:
        return self._store.finish(**folder)

    def do_scratch(self) -> Header:
        return {"path": str(self._store.scratch())}

    def do_put(self, content: bytes, name: str) -> None:
        (self._store.scratch() / name).write_bytes(content)

    def do_read(self, path: str) -> Header:
        file = Path(path)
        text = file.read_bytes().decode(errors="replace")
        file.unlink()  # so that it cannot pass for the output of a later command
        return {"text": text}

    def do_make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def do_move(self, source: str, target: str) -> None:
        Path(source).replace(target)

    def do_execute(self, command: List[str], folder: Optional[str] = None) -> Header:
        """Run a program to its end, reading the sensors each second."""
        child = self._start(command, cwd=folder, stderr=subprocess.STDOUT)
        readings = []
        while True:
            try:
                output = child.communicate(timeout=1)[0]
                break
            except subprocess.TimeoutExpired:
                readings.append(self._sensors.read())
        self.do_stop()
        text = output.decode(errors="replace")
        return {"status": child.returncode, "output": text, "readings": readings}

    def do_start(self, command: List[str]) -> None:
        """Start a worker, for `relay` to talk to."""
        self._start(command, stdin=subprocess.PIPE)

    def do_stop(self) -> None:
        with self._child_guard:
            child, self._child = self._child, None
            if child is not None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(5)

    def _start(self, command: List[str], **options: Any) -> "subprocess.Popen[bytes]":
        options.setdefault("stdin", subprocess.DEVNULL)
        with self._child_guard:
            self.do_stop()
            self._child = subprocess.Popen(
                command, stdout=subprocess.PIPE, start_new_session=True, **options
            )
            return self._child

    def _relay(self, request: Header, blobs: List[bytes]) -> Message:
        child = self._child
        assert child is not None and child.stdin is not None and child.stdout is not None
        try:
            send(child.stdin, request, blobs)
            while True:
                reply = receive(child.stdout)
                if "progress" not in reply[0]:
                    return reply
                send(sys.stdout.buffer, reply[0])
        except (EOFError, BrokenPipeError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(1)
            return {"died": child.returncode}, []


def main(silence_s: float) -> None:
    agent = Agent()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: agent.quit())
    try:
        agent.serve(silence_s)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        agent.quit()
