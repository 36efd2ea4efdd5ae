"""Boards on this machine: each is a real sshd on loopback, with a home and a Python of its own.

The keys, the client's config and its known_hosts are all in a temporary folder.
"""

import contextlib
import os
import pwd
import shlex
import socket
import subprocess
import threading
import time
from pathlib import Path

import needs


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


def script(file, *lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    file.chmod(0o755)


def make_key(file):
    command = [needs.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", file]
    subprocess.run(command, check=True)
    return file.with_suffix(".pub").read_text()


class Board:
    """A port that hands each connection to `sshd -i`, through a cable that a test can cut."""

    def __init__(self, folder, python, login):
        self.folder, self.home = folder, folder / "home"
        self.store = self.home / ".cache" / "edgecnn" / "received"
        self.home.mkdir(parents=True)
        (folder / "tmp").mkdir()
        self.host_key = make_key(folder / "host")
        (folder / "authorized").write_text(make_key(folder / "user"))
        self._pids = folder / "pids"
        self._pids.touch()
        if python:
            self.add_program("python3", python)
        # The board's path has its own programs alone.
        run = f'PATH={folder}/bin exec /bin/sh -c "$SSH_ORIGINAL_COMMAND"'
        script(folder / "command", run)
        script(folder / "login", "echo Welcome aboard", login.format(command=folder / "command"))
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\n"
            f"ForceCommand {folder}/login\nSetEnv HOME={self.home} TMPDIR={folder}/tmp\n"
            "StrictModes no\nUsePAM no\nPermitUserRC no\nPermitRootLogin prohibit-password\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        )
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._servers = [], []
        self.carried, self.unplugged = 0, False
        threading.Thread(target=self._accept, daemon=True).start()

    def add_program(self, name, command):
        line = f'PATH={shlex.quote(os.defpath)} exec {shlex.join(map(str, command))} "$@"'
        if name == "python3":  # it must find itself again, and the board's other programs
            line = line.replace("PATH=", f"PATH={self.folder}/bin:", 1)
        script(self.folder / "bin" / name, f"echo $$ >>{self._pids}", line)

    @property
    def started(self):
        return self._pids.read_text().split()

    @property
    def running(self):
        """The programs of the board's own that have not ended."""
        found = []
        for pid in self.started:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z":
                    found.append(pid)
        return found

    def cut(self):
        """Both ends are told that the connection has gone. With `unplugged`, neither is."""
        for end in self._sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def switch_off(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # the port stays ours, and refuses

    def close(self):
        self.switch_off()
        self.cut()
        for end in (self._listener, *self._sockets):
            end.close()
        for server in self._servers:
            server.kill()
            server.wait()

    def _accept(self):
        command = [sshd(), "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
        with contextlib.suppress(OSError):
            while True:
                client, (near, far) = self._listener.accept()[0], socket.socketpair()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with far:
                    self._servers.append(subprocess.Popen(command, stdin=far, stdout=far))
                self._sockets += [client, near]
                for ends in ((client, near), (near, client)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not self.unplugged:
                    self.carried += len(data)
                    target.sendall(data)
            if not self.unplugged:
                target.shutdown(socket.SHUT_WR)


def sshd():
    return "/usr/sbin/sshd" if Path("/usr/sbin/sshd").exists() else needs.program("sshd")


class Lab:
    """Puts an `ssh` on the path that is the real one, with a config that knows only our boards."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.boards = folder, []
        self.config, self.known_hosts = folder / "config", folder / "known_hosts"
        self.config.touch()
        sshd()
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        options = [
            *("-F", self.config, f"-oUserKnownHostsFile={self.known_hosts}"),
            *("-oGlobalKnownHostsFile=/dev/null", "-oHostName=127.0.0.1", "-oIdentityAgent=none"),
        ]
        command = shlex.join(map(str, [needs.program("ssh"), *options]))
        script(folder / "bin" / "ssh", f'echo >>{folder}/calls; exec {command} "$@"')
        monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")

    def add(self, name, python, login="exec {command}"):
        board = Board(self.folder / name, python, login)
        self.boards.append(board)
        with self.config.open("a") as config:
            config.write(
                f"Host {name}\nPort {board.port}\nUser {pwd.getpwuid(os.geteuid()).pw_name}\n"
                f"IdentityFile {board.folder}/user\nIdentitiesOnly yes\n"
            )
        with self.known_hosts.open("a") as known:
            known.write(f"[127.0.0.1]:{board.port} {board.host_key}")
        return board
