"""A pmud of a test's own, and pmuctl pointed at it."""

import contextlib
import csv
import io
import json
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support.waiting import wait_for

Row = dict[str, str]
Argument = str | int | Path


def clean_environment() -> dict[str, str]:
    inherited = ("PMUD_SOCKET", "PMUD_SESSION", "NOTIFY_SOCKET", "JOURNAL_STREAM")
    return {name: value for name, value in os.environ.items() if name not in inherited}


def total(rows: Sequence[Row], name: str, target: str | None = None) -> float:
    """The sum of one event's values. There must be some."""
    values = [float(row["value"]) for row in rows if row["name"] == name and target in (None, row["target"])]
    assert values, f"no row of {name} for {target or 'any target'}"
    return sum(values)


class Pmuctl:
    def __init__(self, program: Path, *where: Argument) -> None:
        self.command = [str(part) for part in (program, *where)]

    def run(self, *arguments: Argument, status: int | None = 0, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs it and checks its exit status, unless that is None. `options` go to subprocess.run()."""
        options.setdefault("env", clean_environment())
        result = subprocess.run([*self.command, *map(str, arguments)], capture_output=True, text=True, timeout=120,
                                **options)
        assert status in (None, result.returncode), f"{arguments} exited with {result.returncode}: {result.stderr}"
        return result

    def spawn(self, *arguments: Argument, **options: Any) -> "subprocess.Popen[str]":
        options.setdefault("env", clean_environment())
        return subprocess.Popen([*self.command, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                text=True, **options)

    def json(self, *arguments: Argument, **options: Any) -> Any:
        return json.loads(self.run("--json", *arguments, **options).stdout)

    def rows(self, *arguments: Argument, **options: Any) -> list[Row]:
        """What `export csv` gives for this session and selection."""
        return list(csv.DictReader(io.StringIO(self.run("export", "csv", *arguments, **options).stdout)))


class Daemon(Pmuctl):
    """`wrapper` is a command that ends by executing its arguments, such as prlimit or unshare."""

    def __init__(self, build: Path, folder: Path, *arguments: Argument, config: str = "", program: str = "pmud",
                 environment: Mapping[str, str] | None = None, wrapper: Sequence[str] = (),
                 db: Path | None = None) -> None:
        self.socket, self.db = folder / "pmud.sock", db or folder / "pmud.db"
        self.config, self.runtime_dir, self.log_path = folder / "pmud.conf", folder / "run", folder / "log"
        super().__init__(build / "pmuctl", "--socket", self.socket)
        self.config.write_text(config)
        self.daemon_command = [str(part) for part in (
            *wrapper, build / program, "--config", self.config, "--socket", self.socket, "--db", self.db,
            "--runtime-dir", self.runtime_dir, *arguments)]
        self.environment = clean_environment() | dict(environment or {})
        self.launch()

    def launch(self) -> None:
        """Starts it, or starts it again after kill() or terminate(), and waits until it answers."""
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(self.daemon_command, stdin=subprocess.DEVNULL, stderr=log,
                                            env=self.environment)
        self.pid = self.process.pid
        wait_for(self.answers, "pmud to answer")

    def answers(self) -> bool:
        assert self.process.poll() is None, f"pmud exited with {self.process.returncode}: {self.log()}"
        try:
            return "parameters" in self.call("org.varlink.service.GetInfo")
        except (FileNotFoundError, ConnectionError):
            return False

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def connect(self) -> "socket.socket":
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        try:
            connection.connect(str(self.socket))
        except OSError:
            connection.close()
            raise
        return connection

    def call(self, method: str, /, **parameters: Any) -> Any:
        """One varlink call. Returns the whole reply, be it an error."""
        with self.connect() as connection:
            return call_on(connection, method, **parameters)

    def start(self, *arguments: Argument, **options: Any) -> str:
        """Starts a session and returns its name."""
        return self.run("start", *arguments, **options).stdout.strip()

    def session(self, name: str) -> Any:
        return next(entry for entry in self.call("List")["parameters"]["sessions"] if entry["name"] == name)

    def wait_ticks(self, name: str, count: int = 1, timeout: float = 30) -> None:
        """Waits for this many more ticks."""
        wanted = self.session(name)["ticks"] + count
        wait_for(lambda: self.session(name)["ticks"] >= wanted, f"{count} ticks of {name}", timeout)

    def wait_stopped(self, name: str) -> None:
        wait_for(lambda: self.session(name)["state"] == "stopped", f"{name} to stop", timeout=120)

    def reload(self, config: str) -> None:
        """Replaces the configuration, and waits until pmud has taken or refused it."""
        def outcomes() -> int:
            return self.log().count("reloaded ") + self.log().count("stays as it was")

        before = outcomes()
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: outcomes() > before, "the reload")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def terminate(self) -> None:
        """Ends it as systemd would. It must not have crashed, then or before."""
        if self.process.returncode is not None:
            return
        self.process.terminate()
        try:
            assert self.process.wait(timeout=60) == 0, f"pmud exited with {self.process.returncode}: {self.log()}"
        finally:
            self.kill()


def encode_call(method: str, parameters: Any, **flags: bool) -> bytes:
    name = method if "." in method else f"io.pmud.{method}"
    return json.dumps({"method": name, "parameters": parameters, **flags}).encode() + b"\0"


def call_on(connection: socket.socket, method: str, /, **parameters: Any) -> Any:
    connection.sendall(encode_call(method, parameters))
    return read_reply(connection)


def all_replies(connection: socket.socket, method: str, parameters: Any) -> list[Any]:
    with contextlib.suppress(BrokenPipeError):  # pmud answers a caller whom it refuses, and hangs up.
        connection.sendall(encode_call(method, parameters, more=True))
    replies = [read_reply(connection)]
    while replies[-1].get("continues"):
        replies.append(read_reply(connection))
    return replies


def read_reply(connection: socket.socket) -> Any:
    """Reads exactly one message."""
    message = b""
    while not message.endswith(b"\0"):
        waiting = connection.recv(1 << 16, socket.MSG_PEEK)
        if not waiting:
            raise ConnectionResetError("pmud closed the connection")
        message += connection.recv(waiting.find(b"\0") + 1 or len(waiting))
    return json.loads(message[:-1])
