"""A pmud of this process's own, with its rights, for when the service is absent or refuses the user."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import socket
import subprocess
from pathlib import Path


def _find_program() -> str:
    folders = [os.environ.get("PATH", ""), "/usr/local/sbin", "/usr/sbin"]
    if pmuctl := shutil.which("pmuctl"):
        folders.insert(0, str(Path(pmuctl).resolve().parent.parent / "sbin"))
    program = shutil.which("pmud", path=os.pathsep.join(folders))
    if not program:
        raise FileNotFoundError("no service is running, and the program pmud is not installed")
    return program


def _own_store() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "pmud/pmud.db"


def _stop(stdin_socket: socket.socket, owner: int) -> None:
    with stdin_socket:
        if os.getpid() == owner:
            stdin_socket.shutdown(socket.SHUT_WR)
            stdin_socket.recv(1)  # Returns when pmud has exited, or says that it stays for other programs.


@functools.cache
def socket_path() -> str:
    """Starts it, once. It ends when its standard input does, so also if this process is killed."""
    command = [_find_program(), "--private", "3", "--db", str(_own_store()), "--or-scratch"]
    stdin_socket, its_end = socket.socketpair()
    with its_end, socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        # The shell exits at once, so that pmud is no child of the program, whose wait() might otherwise find it.
        subprocess.run(["/bin/sh", "-c", 'exec 4<&0; "$@" 3>&1 >/dev/null <&4 4<&- &', "sh", *command],
                       stdin=its_end.fileno(), stdout=listener.fileno(), start_new_session=True)
        atexit.register(_stop, stdin_socket, os.getpid())
        return "@" + os.fsdecode(listener.getsockname()[1:])
