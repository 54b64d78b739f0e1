"""/metrics is compressed for those who ask."""

import gzip

import pytest

from support.prometheus import fetch, free_port, parse, values

WANTED = ["gzip", "GZip", "x-gzip", "deflate, gzip, br", "gzip;q=0.001", "gzip ; Q=1.0", "gzip;q=1.", "*", ",,gzip,",
          "identity;q=0.2,\tgzip;q=0.5", "*;q=0, gzip", "identity;q=0, *", "br\ngzip"]
UNWANTED = [None, "", "identity", "br", "notgzip", "gzipped", ";", "gzip;q=0", "gzip; q=0.000", "gzip;q=0, *", "*;q=0",
            "identity, gzip;q=0.5", "gzip;q=0.5, *", "gzip;q=", "gzip;q=2", "gzip;q=-1", "gzip;q=nan", "gzip;q=1x",
            "*\ngzip;q=0"]


@pytest.fixture
def port():
    return free_port()


def test_accept_encoding_decides(start_daemon, port):
    """A newline stands for a further line of the header."""
    start_daemon("--listen", port)
    for accepted in WANTED + UNWANTED:
        lines = [] if accepted is None else accepted.split("\n")
        headers, body = fetch(port, *(("accept-encoding", line) for line in lines))
        assert headers["Content-Encoding"] == ("gzip" if accepted in WANTED else None), accepted
        assert b"\npmud_build_info" in (gzip.decompress(body) if accepted in WANTED else body)
        assert headers["Vary"] == "Accept-Encoding"
    headers, body = fetch(port, ("Accept-Encoding", "gzip"), method="HEAD")
    assert (headers["Content-Encoding"], body) == ("gzip", b"")


def test_a_large_page_is_whole_and_a_fraction_of_the_size(start_daemon, port, cgroup):
    for number in range(800):
        cgroup.child(f"{number * 0x9E3779B97F4A7C15**3 % 16**48:048x}")
    daemon = start_daemon("--listen", port, config=f"[session system]\ncgroup = {cgroup.path}/*\ninterval = 200ms\n")
    daemon.wait_ticks("system", 2)
    plain, packed = fetch(port)[1], fetch(port, ("Accept-Encoding", "gzip"))[1]
    series = parse(gzip.decompress(packed).decode())
    assert len(values(series, "pmud_cgroup_seconds_total", event="task-clock")) == 800
    assert [entry[:2] for entry in series] == [entry[:2] for entry in parse(plain.decode())]
    assert 1 << 16 < len(packed) < len(plain) / 10
