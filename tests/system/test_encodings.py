"""pmud's encodings against perf's, on other machines' sysfs trees. Neither needs the hardware."""

import collections
import itertools
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from support.machines import MACHINES
from support.outside_data import event_tables, unpack_real_broadwell
from support.pmus import intel_box

# perf prints each attr before it tries to open it. This event stands between those of two others.
MARKER = (1, 0x7777, 0, 0)
FIELDS = ("type", "config", "config1", "config2")
BATCH = 200

# Each machine's folder in the tables.
TABLES = {"real-broadwell": "broadwellx", "broadwell": "broadwellx", "sapphirerapids": "sapphirerapids",
          "zen3": "amdzen3", "alderlake": "alderlake"}

# The only events with no encoding are those of units that the tree lacks. perf has none for them either.
EXCEPTIONS = {
    "real-broadwell": {"uncore_sbox": 82, "uncore_irp": 56},
    "broadwell": {"uncore_sbox": 82, "uncore_irp": 56},
    "sapphirerapids": {"uncore_iio": 90, "uncore_m2m": 34, "uncore_irp": 6, "uncore_m3upi": 5, "uncore_m2pcie": 2},
    "zen3": {},
}

BROADWELL_SYNTAX = [
    "cycles", "ref-cycles", "LLC-load-misses", "dTLB-store-misses", "branch-loads", "r1a8", "cs",
    "cpu/event=0xa3,umask=0x6,cmask=6,inv/", "cpu/config=7,config1=0x10001/", "cpu/l1d.replacement,cmask=2/",
    "uncore_imc/cas_count_read/", "imc/event=4,umask=3/",
    "uncore_cbox/event=0x35,umask=3,filter_opc=0x182,filter_isoc=1/", "power/energy-pkg/", "cstate_pkg/c6-residency/",
    "msr/aperf/", "topdown-total-slots", "l1d.replacement/cmask=2/", "r1a8/period=7/"]


class Tree:
    """A machine of support.machines, or the real Broadwell, with a pmud that reads its sysfs."""

    def __init__(self, folder, start_daemon, name, series="6.1"):
        machine = MACHINES[name.removeprefix("real-")]()
        if name == "broadwell":  # The real one's other units, which the simulation has no use for.
            machine.pmus += [replace(intel_box(unit), type=100 + number)
                             for number, unit in enumerate(["r2pcie", "r3qpi", "ubox"])]
        if name == "real-broadwell":
            self.root = unpack_real_broadwell(folder)
        else:
            self.root = folder
            machine.write(folder)
        if name == "sapphirerapids":  # Its driver also names each box by its place in the discovery table.
            machine.put("sys/devices/uncore_imc_0/alias", "uncore_type_6_0")
        tables = event_tables(series)
        self.cpuid, self.table = machine.cpuid, tables / "x86" / TABLES[name]
        self.daemon = start_daemon("--sysroot", self.root, "--cpuid", self.cpuid, "--event-dir", tables)

    def table_names(self):
        entries = [entry for file in self.table.glob("*.json") for entry in json.loads(file.read_text())]
        return sorted({entry["EventName"].lower() for entry in entries if "EventName" in entry})

    def encode(self, events):
        """Each event's set of (type, config, config1, config2), and the reasons for those that have none."""
        encodings, reasons = collections.defaultdict(set), {}
        for start in range(0, len(events), BATCH):
            reply = self.daemon.call("Encode", events=",".join(events[start:start + BATCH]))["parameters"]
            assert "encodings" in reply, reply
            for row in reply["encodings"]:
                encodings[row["event"]].add(tuple(row[key] % 2**64 for key in FIELDS))
            reasons |= {row["event"]: row["reason"] for row in reply["unsupported"]}
        return dict(encodings), reasons

    def perf(self, *arguments):
        if not shutil.which("perf") or " 6.1." not in subprocess.check_output(["perf", "--version"], text=True):
            pytest.skip("only perf 6.1 has the same tables built in")
        environment = os.environ | {"SYSFS_PATH": str(self.root / "sys"), "PERF_CPUID": self.cpuid}
        return subprocess.run(["perf", *arguments], env=environment, capture_output=True, text=True)

    def perf_attrs(self, events):
        """Each (type, config, config1, config2) that perf tries for a list, in order."""
        attrs = []
        for block in self.perf("stat", "-vv", "-a", "-e", events, "true").stderr.split("perf_event_attr:")[1:]:
            fields = dict(re.findall(r"^  (?:{ \w+, )?(type|config[12]?)(?: })? +(\w+)$", block, re.MULTILINE))
            attrs.append(tuple(int(fields.get(key, "0"), 0) for key in FIELDS))
        return attrs

    def perf_encode(self, events):
        encodings = {}
        for start in range(0, len(events), BATCH):
            batch = events[start:start + BATCH]
            attrs = self.perf_attrs(",".join(f"{event},software/config={MARKER[1]}/" for event in batch))
            encodings |= zip(batch, (set(run) for marks, run in itertools.groupby(attrs, MARKER.__eq__) if not marks))
        return encodings


@pytest.mark.parametrize("machine", EXCEPTIONS)
def test_every_table_event_encodes_as_perf_encodes_it(root, tmp_path, start_daemon, machine):
    tree = Tree(tmp_path, start_daemon, machine)
    names = tree.table_names()
    ours, reasons = tree.encode(names)
    assert sorted([*ours, *reasons]) == names
    assert ours == tree.perf_encode(list(ours))

    lacking = collections.Counter(re.match(r"this machine has no '(\w+)' PMU", why)[1] for why in reasons.values())
    assert lacking == EXCEPTIONS[machine]
    listed = set(tree.perf("list", "--raw-dump", "pmu").stdout.split())
    assert listed & set(ours) and not listed & set(reasons)


@pytest.mark.parametrize("machine, events", [
    ("broadwell", BROADWELL_SYNTAX),
    ("real-broadwell", [*BROADWELL_SYNTAX, "cpu/mem-loads,ldlat=31/", "uncore_imc_2/clockticks/",
                        "uncore_qpi/event=0x138,match0=7,mask1=9/"]),
    ("zen3", ["cpu/event=0x18e,umask=0x1f/", "amd_df/event=0x1c07,umask=0x38/"]),
    ("sapphirerapids", ["slots", "uncore_cha/event=0x35,umask=0xc817fe01/", "uncore_type_6_0/event=5,umask=0xcf/"]),
    ("alderlake", ["cycles", "LLC-loads", "r1a8", "cpu_atom/event=0xc0/", "cpu_core/instructions/", "inst_retired.any",
                   "mem_load_uops_retired.l2_hit"]),
])
def test_perfs_syntax_encodes_as_in_perf(root, tmp_path, start_daemon, machine, events):
    tree = Tree(tmp_path, start_daemon, machine)
    for event in events:
        assert tree.encode([event]) == ({event: set(tree.perf_attrs(event))}, {})


def test_a_real_servers_boxes_have_their_masks_scales_and_scopes(tmp_path, start_daemon):
    daemon = Tree(tmp_path, start_daemon, "real-broadwell").daemon

    def encode(event):
        rows = daemon.json("events", "--encode", event)
        return len(rows), *{(tuple(row["cpus"]), row["scope"], row["scale"], row["unit"]) for row in rows}

    assert encode("uncore_imc/cas_count_read/") == (5, ((0, 10), "socket", 64 / 2**20, "MiB"))
    assert encode("llc_misses.mem_read") == (5, ((0, 10), "socket", 64, "Bytes"))
    assert encode("power/energy-pkg/") == (1, ((0, 10), "socket", 2**-32, "Joules"))
    assert encode("cstate_core/c6-residency/") == (1, (tuple(range(20)), "core", 1, ""))
    assert encode("cpu_clk_unhalted.thread_any") == (1, (tuple(range(40)), "core", 1, ""))
    # perf 6.1 would OR the 30 into the event's own 3.
    assert daemon.json("events", "--encode", "cpu/mem-loads,ldlat=30/")[0]["config1"] == 30
    assert daemon.json("events", "--encode", "uncore_cbox_0/filter_isoc/")[0]["config1"] == 2**63


def test_libpfm4_follows_the_cpuid_and_agrees_with_the_table(tmp_path, start_daemon):
    tree = Tree(tmp_path, start_daemon, "sapphirerapids", "6.12")
    for event, expected in [("CYCLE_ACTIVITY:STALLS_L3_MISS", (4, 0x60006a3, 0, 0)),
                            ("OCR:DEMAND_DATA_RD_L3_MISS", (4, 0x12a, 0x3fbfc00001, 0))]:
        in_table = event.replace(":", ".").replace("RD_L3", "RD.L3")
        assert tree.encode([event, in_table]) == ({event: {expected}, in_table: {expected}}, {})
    assert "another CPU" in tree.encode(["skx::MEM_LOAD_RETIRED:L3_MISS"])[1]["skx::MEM_LOAD_RETIRED:L3_MISS"]
