"""Sockets that outlive a call. The program may close any descriptor, and its number may then be another file's."""

from __future__ import annotations

import os
import socket


def _identity(connection: socket.socket) -> tuple[int, int] | None:
    try:
        status = os.fstat(connection.fileno())
    except OSError:
        return None
    return status.st_dev, status.st_ino


class KeptSocket:
    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._identity = connection, _identity(connection)

    def get(self) -> socket.socket | None:
        """None once it has been closed, by anyone."""
        if _identity(self._socket) == self._identity:
            return self._socket
        self._socket.detach()
        return None

    def close(self) -> None:
        if connection := self.get():
            connection.close()

    __del__ = close
