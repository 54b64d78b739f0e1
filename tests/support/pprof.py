"""Reads a gzipped profile.proto, for tests that cannot wait for Go's own pprof. The benchmark uses that."""

import gzip
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Iterator


def varints(data: Iterator[int]) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def fields(message: bytes) -> dict[int, list[Any]]:
    found = defaultdict(list)
    data = iter(message)
    for key in varints(data):
        value = next(varints(data))
        assert key & 7 in (0, 2)
        found[key >> 3].append(bytes(next(data) for _ in range(value)) if key & 7 else value)
    return found


def pprof_weights(path: Path) -> tuple[str, Counter[str], Counter[str]]:
    """The default type of sample with its unit, and each function's flat and cumulative weight of it."""
    profile = fields(gzip.decompress(path.read_bytes()))
    strings = [text.decode() for text in profile[6]]
    assert strings[0] == ""
    functions = {function[1][0]: strings[function[2][0]] for function in map(fields, profile[5])}
    mappings = {mapping[1][0] for mapping in map(fields, profile[3])}
    assert all(location[2][0] in mappings for location in map(fields, profile[4]))
    locations = {location[1][0]: functions[fields(location[4][0])[1][0]] for location in map(fields, profile[4])}
    types = [(kind[1][0], kind[2][0]) for kind in map(fields, profile[1])]
    column = [name for name, _ in types].index(profile[14][0])
    flat: Counter[str] = Counter()
    cumulative: Counter[str] = Counter()
    for sample in map(fields, profile[2]):
        stack = [locations[location] for location in varints(iter(sample[1][0]))]
        values = list(varints(iter(sample[2][0])))
        assert len(values) == len(types)
        flat[stack[0]] += values[column]
        cumulative.update(dict.fromkeys(stack, values[column]))
    return "/".join(strings[text] for text in types[column]), flat, cumulative
