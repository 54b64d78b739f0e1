"""Headless Chromium, driven through its DevTools pipe, with a record of what a page logs and requests."""

import base64
import json
import os
import select
import shutil
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"]
TIMEOUT_S = 120


class Browser:
    def __init__(self, profile: Path, width: int = 1360, height: int = 2400) -> None:
        assert CHROMIUM
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # It reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(["sh", "-c", 'exec "$@" 3<&0 4>&1 <&2 >&2', "sh", CHROMIUM, *flags], bufsize=0,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.unread, self.calls, self.address = b"", 0, ""
        self.events: list[Json] = []
        self.session: Json = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "Chromium does not answer"
            block = self.process.stdout.read(1 << 20)
            assert block, "Chromium has exited"
            self.unread += block
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self.process.stdin
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, method: str) -> list[Json]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, page: Path) -> None:
        self.events, self.address = [], page.as_uri()
        self.call("Page.navigate", url=self.address)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply["result"].get("description")
        return reply["result"].get("value")

    def texts(self, selector: str) -> Any:
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => node.textContent)")

    def mouse(self, action: str, selector: str, across: float = 0.5, **details: Any) -> None:
        """Has the mouse Pressed, Moved or Released at a share of an element's width."""
        box = self.evaluate(f"""(node => (node.scrollIntoView({{block: "nearest", inline: "nearest"}}),
            node.getBoundingClientRect().toJSON()))(document.querySelector({json.dumps(selector)}))""")
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", x=box["x"] + across * box["width"],
                  y=box["y"] + box["height"] / 2, **details)

    def click(self, selector: str, count: int = 1) -> None:
        for action in ("Pressed", "Released"):
            self.mouse(action, selector, button="left", clickCount=count)

    def drag(self, selector: str, start: float, end: float) -> None:
        self.mouse("Pressed", selector, start, button="left", clickCount=1)
        self.mouse("Moved", selector, end, button="left", buttons=1)
        self.mouse("Released", selector, end, button="left", clickCount=1)

    def complaints(self) -> list[Json]:
        """Since the page was opened: what reached the console, and each request but for the page itself."""
        self.evaluate("0")
        logged = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        requests = [event["request"] for event in self.seen("Network.requestWillBeSent")]
        return [*(event for method in logged for event in self.seen(method)),
                *(request for request in requests if request["url"] not in (self.address, "data:,"))]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def close(self) -> None:
        with self.process:
            assert self.process.stdin
            self.process.stdin.close()  # It ends with its pipe.
            try:
                self.process.wait(timeout=30)
            finally:
                self.process.kill()
