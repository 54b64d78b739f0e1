"""varlink calls to pmud."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from . import _private
from ._descriptors import KeptSocket

DEFAULT_SOCKET = "/run/pmud/pmud.sock"
INVALID_PARAMETER = "org.varlink.service.InvalidParameter"

Json = dict[str, Any]


class Error(Exception):
    """pmud refused a call or could not be reached. `name` is the varlink error, such as io.pmud.UnknownName."""

    def __init__(self, message: str, name: str = "io.pmud.Failed") -> None:
        super().__init__(message)
        self.name = name


def connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(None)  # The program may have set a default.
        connection.connect("\0" + path[1:] if path.startswith("@") else path)
    except OSError:
        connection.close()
        raise
    return connection


def _decode(message: bytes) -> Json:
    reply = json.loads(message)
    if not isinstance(reply, dict) or not isinstance(reply.setdefault("parameters", {}), dict):
        raise ValueError("it is not a varlink reply")
    return reply


def _refusal(name: str, facts: Json) -> Error:
    if name == INVALID_PARAMETER:
        return Error(f"the parameter '{facts.get('parameter')}' is missing, of the wrong type, or unknown to this pmud",
                     name)
    return Error(facts.get("message", name), name)


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Around code that takes a reply apart."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError) as cause:
        raise Error(f"cannot read pmud's answer: {cause!r}; is it of another release?") from cause


class Connection:
    """Connects when it is first used. Threads may share it, and a forked child makes a connection of its own."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._path = os.fspath(path) if path else os.environ.get("PMUD_SOCKET")
        self._socket: KeptSocket | None = None
        self._pid = os.getpid()
        self._lock = threading.Lock()

    @property
    def path(self) -> str:
        """Where it has connected."""
        return self._path or DEFAULT_SOCKET

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _open(self) -> socket.socket:
        if not self._path:
            try:
                return connect(DEFAULT_SOCKET)
            except OSError:
                self._path = _private.socket_path()
        return connect(self._path)

    def reach(self) -> None:
        """Starts a private pmud now, if a call would."""
        with contextlib.suppress(OSError):
            self._open().close()

    def _exchange(self, message: bytes) -> list[Json]:
        connection = self._socket.get() if self._socket else None
        if not connection:
            connection = self._open()
            self._socket = KeptSocket(connection)
        connection.sendall(message)
        replies: list[Json] = []
        unfinished = bytearray()
        while not replies or replies[-1].get("continues"):
            data = connection.recv(1 << 16)
            if not data:
                raise ConnectionResetError("it closed the connection")
            unfinished += data
            if 0 in data:
                *whole, unfinished = unfinished.split(b"\0")
                with reading():
                    replies += map(_decode, whole)
        return replies

    def stream(self, method: str, parameters: Mapping[str, Any], more: bool = True) -> list[Json]:
        """The parameters of each reply."""
        if self._pid != os.getpid():
            self.close()
            self._pid, self._lock = os.getpid(), threading.Lock()
        message = json.dumps({"method": f"io.pmud.{method}", "parameters": parameters, "more": more}).encode() + b"\0"
        with self._lock:
            try:
                replies = self._exchange(message)
            except BaseException as cause:
                self.close()  # A reply that is still on its way must not answer the next call.
                if isinstance(cause, OSError):
                    raise Error(f"cannot reach pmud on {self.path}: {cause}") from cause
                raise
        if "error" in replies[-1]:
            raise _refusal(replies[-1]["error"], replies[-1]["parameters"])
        return [reply["parameters"] for reply in replies]

    def call(self, method: str, /, **parameters: Any) -> Json:
        return self.stream(method, parameters, more=False)[0]
