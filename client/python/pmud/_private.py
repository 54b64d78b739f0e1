"""A pmud of this process's own, with its rights, for when the service is absent or refuses the user."""

from __future__ import annotations

import atexit
import os
import shutil
import socket
import subprocess
from pathlib import Path

from ._descriptors import KeptSocket

_started: tuple[str, KeptSocket] | None = None  # Its address, and the socket that is its standard input.


def find_program(name: str) -> str:
    """pmud or pmuctl, which are installed in the sbin and bin of one prefix."""
    folders = [os.environ.get("PATH", ""), "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"]
    if name == "pmud" and (pmuctl := shutil.which("pmuctl")):
        folders.insert(0, str(Path(pmuctl).resolve().parent.parent / "sbin"))
    program = shutil.which(name, path=os.pathsep.join(folders))
    if not program:
        raise FileNotFoundError(f"the program {name} is not installed")
    return program


def _own_store() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "pmud/pmud.db"


def _stop(kept: KeptSocket, owner: int) -> None:
    if (stdin_socket := kept.get()) and os.getpid() == owner:
        stdin_socket.shutdown(socket.SHUT_WR)
        stdin_socket.recv(1)  # Returns when pmud has exited, or says that it stays for other programs.
    kept.close()


def lifelines() -> list[int]:
    """The descriptors that another process must hold for this pmud to outlive the program."""
    stdin_socket = _started[1].get() if _started else None
    return [stdin_socket.fileno()] if stdin_socket else []


def socket_path() -> str:
    """Starts it unless it runs. It ends when its standard input does, so also if this process is killed."""
    global _started
    if _started and lifelines():
        return _started[0]
    command = [find_program("pmud"), "--private", "3", "--db", str(_own_store()), "--or-scratch"]
    stdin_socket, its_end = socket.socketpair()
    with its_end, socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        # The shell exits at once, so that pmud is no child of the program, whose wait() might otherwise find it.
        subprocess.run(["/bin/sh", "-c", 'exec 4<&0; "$@" 3>&1 >/dev/null <&4 4<&- &', "sh", *command],
                       stdin=its_end.fileno(), stdout=listener.fileno(), start_new_session=True)
        _started = "@" + os.fsdecode(listener.getsockname()[1:]), KeptSocket(stdin_socket)
    atexit.register(_stop, _started[1], os.getpid())
    return _started[0]
