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
    def __init__(self, profile: Path) -> None:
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
        self.emulate()

    def emulate(self, width: int = 1360, height: int = 2400, *, touch: bool = False, dark: bool = False,
                zone: str = "UTC") -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=touch)
        self.call("Emulation.setTouchEmulationEnabled", enabled=touch, maxTouchPoints=2)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}])
        self.call("Emulation.setTimezoneOverride", timezoneId=zone)
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=0, y=0)  # It would hover over the next page.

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

    def send(self, method: str, **parameters: Any) -> None:
        assert self.process.stdin
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")

    def call(self, method: str, **parameters: Any) -> Any:
        self.send(method, **parameters)
        while (message := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, method: str) -> list[Json]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, page: Path, query: str = "") -> None:
        self.events, self.address = [], page.as_uri() + query
        self.call("Page.navigate", url=self.address)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply["result"].get("description")
        return reply["result"].get("value")

    def texts(self, selector: str) -> Any:
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => node.textContent)")

    def point(self, selector: str, across: float, block: str = "nearest") -> Json:
        """At a share of an element's width, once that is in view."""
        box = self.evaluate(f"""(node => (node.scrollIntoView({{block: "{block}", inline: "nearest"}}),
            node.getBoundingClientRect().toJSON()))(document.querySelector({json.dumps(selector)}))""")
        return {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}

    def mouse(self, action: str, selector: str, across: float = 0.5, **details: Any) -> None:
        """Has the mouse Pressed, Moved or Released at a share of an element's width."""
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", **self.point(selector, across), **details)

    def touch(self, selector: str, across: float = 0.5, right: int = 0, down: int = 0) -> None:
        """A tap, or a swipe by these pixels. The events go out together, so that no delay makes it a long press."""
        start = self.point(selector, across, "center")
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[start])
        for share in (0.25, 0.5, 0.75, 1) if right or down else ():
            self.send("Input.dispatchTouchEvent", type="touchMove",
                      touchPoints=[{"x": start["x"] + share * right, "y": start["y"] + share * down}])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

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

    def print(self, expression: str = "0") -> tuple[bytes, Any]:
        """Prints on A4. Returns the PDF, and what the expression gave while the page was laid out for it."""
        self.evaluate(f"""(window.paper = matchMedia("print")).onchange = ({{matches}}) => {{
            if (matches) window.onPaper = {expression}; }}""")
        pdf = self.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"]
        return base64.b64decode(pdf), self.evaluate("window.onPaper")

    def close(self) -> None:
        with self.process:
            assert self.process.stdin
            self.process.stdin.close()  # It ends with its pipe.
            try:
                self.process.wait(timeout=30)
            finally:
                self.process.kill()
