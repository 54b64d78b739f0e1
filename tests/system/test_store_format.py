"""A reader that follows only the definitions listed in docs/internals/store-format.md must find what pmuctl finds."""

import contextlib
import ctypes
import io
import re
import sqlite3
from collections import defaultdict

import pytest

from support.daemon import Pmuctl
from support.store_file import CHECKED_TABLES, checksum

MASK = 2**64 - 1
QUALITIES = ["exact", "scaled", "partial", "unknown"]


def zigzag(x):
    return (x << 1 ^ -(x >> 63 & 1)) & MASK


def unzigzag(x):
    return (x >> 1 ^ -(x & 1)) & MASK


class Stream:
    def __init__(self, data):
        self.rest, self.used, self.states = int.from_bytes(data, "little"), 0, {}

    def bits(self, count):
        value = self.rest & (1 << count) - 1
        self.rest >>= count
        self.used += count
        return value

    def golomb(self, k):
        n = (self.rest & -self.rest).bit_length() - 1
        self.bits(n + 1)
        return self.bits(k + n - 1) | 1 << k + n - 1 if n else self.bits(k)

    def number(self):
        width = self.golomb(2)
        return self.bits(width - 1) | 1 << width - 1 if width else 0

    def ids(self):
        found, end = set(), 0
        while length := self.number():
            end += self.number() + length
            found.update(range(end - length, end))
        return found

    def predicted(self, field):
        if field not in self.states:
            x = self.number()
            self.states[field] = x, x, 16 * (x >> 3).bit_length(), 16 * (x >> 3).bit_length()
            return x
        last, average, last_miss, average_miss = self.states[field]
        guess = average if average_miss < last_miss else last
        x = guess + unzigzag(self.golomb(min((min(last_miss, average_miss) + 4) // 16, 63))) & MASK
        difference = ctypes.c_int64(x - average).value
        self.states[field] = (x, average + (abs(difference) // 4) * (1 if difference > 0 else -1) & MASK,
                              (3 * last_miss + 16 * zigzag(x - last & MASK).bit_length()) // 4,
                              (3 * average_miss + 16 * zigzag(x - average & MASK).bit_length()) // 4)
        return x


def decompress(block):
    buffer = ctypes.create_string_buffer(1 << 20)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_decompress(buffer, ctypes.c_size_t(len(buffer)), block,
                                                       ctypes.c_size_t(len(block)))
    assert size > 0
    return buffer.raw[:size]


def read_timeline(stream, frames, rollups):
    """Each frame's wall end in milliseconds, and its roster."""
    timeline, roster = [], set()
    for frame in range(frames):
        length = stream.predicted("length")
        if frame == 0:
            end, first_offset = stream.number(), stream.number()
            offset = first_offset
        else:
            end += stream.predicted("gap") + length
            offset = first_offset + unzigzag(stream.predicted("offset"))
        if stream.bits(1):
            stream.number()
            if stream.bits(1):
                stream.bits(8 * max(stream.number() - 1, 0))
            roster = roster ^ stream.ids()
        if rollups:
            stream.predicted("intervals")
            while stream.number():
                stream.number()
        timeline.append(((end + offset & MASK) // 10**6, roster))
    return timeline


def read_samples(block):
    payload = decompress(block)
    header = Stream(payload)
    rollups, frames, timeline_size, _ = header.bits(1), header.number(), header.number(), header.ids()
    directory, target, column = [], 0, -1
    for _ in range(header.number()):
        advance = header.golomb(0)
        target, column = target + advance, header.golomb(0) + (0 if advance else column + 1)
        directory.append((target, column, header.predicted("samples"), header.number()))
    start = (header.used + 7) // 8 + timeline_size
    timeline = read_timeline(Stream(payload[start - timeline_size:start]), frames, rollups)

    for target, column, samples, size in directory:
        stream, frame = Stream(payload[start:start + size]), -1
        start += size
        for _ in range(samples):
            skipped, detailed = divmod(stream.predicted("step"), 2)
            frame += skipped + 1
            fields = ["value"] + ["quality", "coverage", "count"] * detailed + ["samples", "low", "high"] * rollups
            sample = {"quality": 0} | {field: stream.predicted(field) for field in fields}
            assert target in timeline[frame][1]
            yield timeline[frame][0], target, column, sample
        assert stream.rest == 0 and (stream.used + 7) // 8 == size
    assert start == len(payload)


def read_varint(stream):
    byte, = stream.read(1)
    return byte if byte < 128 else byte - 128 + (read_varint(stream) << 7)


def read_cgroup_names(block):
    payload, target = decompress(block), -1
    stream = io.BytesIO(payload)
    while stream.tell() < len(payload):
        target += 1 + read_varint(stream)
        kind, body = read_varint(stream), stream.read(read_varint(stream))
        if kind == 3 and body:
            yield target, body.partition(b"\0")[0].decode()


def test_the_documented_checksum_is_the_real_one(source):
    with contextlib.closing(sqlite3.connect(f"file:{source}/tests/stores/format-2.db?mode=ro", uri=True)) as connection:
        rows = [row for table in CHECKED_TABLES for row in connection.execute(f"SELECT * FROM {table}")]
    assert len(rows) > 10 and all(checksum(*row[:-1]) == row[-1] for row in rows)


@pytest.mark.parametrize("version", [1, 2])
def test_the_documented_format_is_the_real_one(build, source, version):
    db = source / f"tests/stores/format-{version}.db"
    with contextlib.closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
        if version == 1:
            names = dict(connection.execute("SELECT id, name FROM targets WHERE kind = 3"))
        else:
            tables = connection.execute("SELECT block FROM names UNION ALL SELECT block FROM base_names "
                                        "UNION ALL SELECT names FROM batches WHERE names IS NOT NULL")
            names = dict(entry for block, in tables for entry in read_cgroup_names(block))
        cycles, = connection.execute("SELECT number FROM events WHERE name = 'cycles'").fetchone()
        blocks = connection.execute(
            "SELECT coalesce(full_blocks.block, rollup_blocks.block) FROM rollup_blocks LEFT JOIN full_blocks "
            "USING (position) UNION ALL SELECT block FROM batches").fetchall()
    samples = [(end_ms, names[target], sample) for block, in blocks
               for end_ms, target, column, sample in read_samples(block) if target in names and column == cycles]
    totals = defaultdict(int)
    for _, name, sample in samples:
        totals[name] += sample["value"]

    pmuctl, selection = Pmuctl(build / "pmuctl", "--db", db), ("system", "--by", "cgroup", "-e", "cycles")
    rows = pmuctl.rows(*selection, "--step", "all")
    assert len(totals) > 10 and {row["target"]: int(row["value"]) for row in rows if row["target"] in totals} == totals

    last_ms = max(end_ms for end_ms, _, _ in samples)
    last = {(name, str(sample["value"] or ""), QUALITIES[sample["quality"]])
            for end_ms, name, sample in samples if end_ms == last_ms}
    rows = pmuctl.rows(*selection, "--since", f"@{last_ms / 1000 - 2}")
    assert {(row["target"], row["value"], row["quality"]) for row in rows if row["value"] != "0"} == last


@pytest.mark.parametrize("scopes, finding", [
    ("waits", "81% behind backup.service (gzip), 12% behind its own threads (nginx)"),
    ("processes", "probably behind /backup (tar, pid 4121) on vda"),
    ("processes", "/backup had a process (tar, pid 4121) killed for lack of memory")])
def test_the_scopes_that_format_2_added_are_still_read(build, source, scopes, finding):
    """The files are made-up recordings, as 0.2.0 stored them."""
    text = Pmuctl(build / "pmuctl", "--db", source / f"tests/stores/format-2-{scopes}.db").run("blame").stdout
    assert finding in text and not re.search(r"\d {20,}\d", text)
