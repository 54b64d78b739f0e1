"""Which of Debian's packages set a service up when they are installed."""

import re
from pathlib import Path

# Parts of the base system, which the tools depend on. Their units are the system bus, housekeeping, and gpg's
# socket for users.
BASE_SYSTEM = {"apt", "dbus", "dpkg", "e2fsprogs", "gpg", "man-db", "procps", "systemd", "util-linux",
               "util-linux-extra", "x11-common"}


def postinst_enables_a_service(postinst: Path) -> bool:
    """By what debhelper writes there for a system unit or an init script."""
    return bool(re.search(r"deb-systemd-helper enable|update-rc\.d \S+ defaults", postinst.read_text(errors="replace")))
