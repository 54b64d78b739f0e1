"""Scraping, and a real Prometheus, all on loopback."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from support.waiting import wait_for

Json = dict[str, Any]
Series = tuple[str, dict[str, str], float]
AS_PROMETHEUS = ("X-Prometheus-Scrape-Timeout-Seconds", "10")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def get(port: int, path: str = "/metrics") -> str:
    with DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
        return str(response.read().decode())


def fetch(port: int, *headers: tuple[str, str], method: str = "GET") -> tuple[http.client.HTTPMessage, bytes]:
    """The reply's headers and its body as sent, to a request with no other headers than these."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.putrequest(method, "/metrics", skip_accept_encoding=True)
        for header in headers:
            connection.putheader(*header)
        connection.endheaders()
        response = connection.getresponse()
        assert response.status == 200
        return response.headers, response.read()


def answers(port: int, path: str) -> bool:
    try:
        return bool(get(port, path))
    except OSError:
        return False


def parse(page: str) -> list[Series]:
    series = []
    for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", page, re.MULTILINE):
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
        series.append((name, {key: json.loads(f'"{text}"') for key, text in pairs}, float(value)))
    return series


def values(series: Sequence[Series], family: str, /, **labels: str) -> list[float]:
    return [value for name, own, value in series if name == family and labels.items() <= own.items()]


def static_job(name: str, *ports: int) -> Json:
    return {"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}


class Prometheus:
    def __init__(self, folder: Path, jobs: Sequence[Json], rules: Sequence[Path] = (), interval: str = "500ms") -> None:
        self.port = free_port()
        config = folder / "prometheus.yml"
        config.write_text(json.dumps({"global": {"scrape_interval": interval, "evaluation_interval": "1s"},
                                      "rule_files": list(map(str, rules)), "scrape_configs": jobs}))
        self.process = subprocess.Popen(
            ["prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}", "--log.level=error",
             f"--web.listen-address=127.0.0.1:{self.port}"])
        wait_for(lambda: answers(self.port, "/-/ready"), "Prometheus to start")

    def api(self, path: str, **parameters: Any) -> Any:
        return json.loads(get(self.port, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, query: str, **parameters: Any) -> list[float]:
        return [float(entry["value"][1]) for entry in self.api("query", query=query, **parameters)["result"]]

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
