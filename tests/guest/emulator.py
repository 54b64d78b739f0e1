"""Boots a guest under QEMU's software emulation, with no network, and runs shell scripts in it as root."""

import os
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 600
# It forgets what is written to it. The arm64 guests have two, as /dev/vdc and /dev/vdd.
SPARE_DISK = ["-drive", "driver=null-co,read-zeroes=on,size=256M,if=virtio"]

# Nothing that the tests need, and slow under emulation.
MASKED_UNITS = [
    "ldconfig.service", "modprobe@.service", "systemd-binfmt.service", "systemd-firstboot.service",
    "systemd-hwdb-update.service", "systemd-journal-catalog-update.service", "systemd-modules-load.service",
    "systemd-random-seed.service", "systemd-udev-trigger.service", "systemd-udevd.service",
    "systemd-udevd-control.socket", "systemd-udevd-kernel.socket"]


@dataclass
class Answer:
    status: int
    output: str
    errors: str


def build_image(arch: str) -> Path:
    return Path(subprocess.check_output([HERE / "build-image", arch], text=True).strip())


def build_payload(arch: str, source: Path, build: Path) -> Path:
    subprocess.run([HERE / "build-payload", arch, source, build], check=True)
    return build / "payload.tar"


def qemu_command(arch: str, kernel: str, payload: Path, console: Path, boot_options: list[str]) -> list[str]:
    image = build_image(arch)
    # The payload comes first, so that it is /dev/vda.
    disk = ["-drive", f"file={payload},format=raw,if=virtio,readonly=on"]
    if arch == "arm64":
        terminal = "ttyAMA0"
        machine = ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a57", *disk,
                   "-drive", f"file={image}/root.img,format=raw,if=virtio,snapshot=on",
                   *SPARE_DISK, *SPARE_DISK]
    else:
        terminal = "ttyS0"
        # Linux loads no uncore driver under a hypervisor.
        machine = ["qemu-system-x86_64", "-M", "q35", "-cpu", "Nehalem,-hypervisor", *disk,
                   "-virtfs", "local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap"]
    options = [f"console={terminal}", "quiet", "panic=-1", "cryptomgr.notests", "systemd.unit=agent.service",
               *(f"systemd.mask={unit}" for unit in MASKED_UNITS), *boot_options]
    return [*machine, "-accel", "tcg", "-m", "1G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-kernel", f"{image}/kernel-{kernel}", "-initrd", f"{image}/initrd-{kernel}", "-append", " ".join(options),
            "-serial", f"file:{console}", "-chardev", "stdio,id=agent,signal=off",
            "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"]


class Guest:
    def __init__(self, command: list[str], console: Path) -> None:
        self.console = console
        self.qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def power_off(self) -> None:
        self.qemu.kill()
        self.qemu.communicate()

    def receive(self) -> Answer:
        assert self.qemu.stdout
        deadline = time.monotonic() + TIMEOUT_SECONDS
        received = b""
        while received.count(b"\0") < 3:
            ready, _, _ = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))
            more = os.read(self.qemu.stdout.fileno(), 1 << 16) if ready else b""
            if not more:
                # A late answer would be taken for the next one.
                self.qemu.kill()
                raise TimeoutError(f"the guest does not answer. Its console:\n{self.console.read_text()}")
            received += more
        status, output, errors, _ = received.decode(errors="replace").split("\0")
        return Answer(int(status), output.strip(), errors.strip())

    def attempt(self, script: str) -> Answer:
        """Runs a bash script, which ends at its first failing command."""
        assert self.qemu.stdin
        self.qemu.stdin.write(script.encode() + b"\0")
        return self.receive()

    def run(self, script: str) -> str:
        answer = self.attempt(script)
        assert answer.status == 0, f"{script}\nexited with {answer.status}:\n{answer.output}\n{answer.errors}"
        return answer.output

    def wait_for(self, condition: str, seconds: int = 60) -> None:
        """Waits, by the guest's clock, until a shell command succeeds."""
        self.run(f"SECONDS=0; until {condition}; do ((SECONDS < {seconds})); sleep 0.1; done")
