"""Where the tests find the source, the build and what they have fetched."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def put_servers_on_path() -> None:
    """scripts/install-packages unpacks them there."""
    os.environ["PATH"] = f"{CACHE}/pmud-servers/bin:{os.environ['PATH']}"


def build_folder() -> Path:
    folder = Path(os.environ.get("PMUD_BUILD", ".")).resolve()
    assert (folder / "config.status").exists(), f"{folder} is not a build folder"
    return folder
