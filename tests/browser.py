"""A real browser for the tests: headless Chromium, driven through its DevTools pipe."""

import json
import os
import subprocess
from itertools import count

import pytest


@pytest.fixture(scope="session")
def browser(needs, tmp_path_factory):
    """Opens a file at a width, and gives a function that evaluates JavaScript in it."""
    needs("chromium")
    (their_in, ours_out), (ours_in, their_out), numbers = os.pipe(), os.pipe(), count(1)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    flags += " --no-startup-window --disable-extensions"  # Each would cost seconds of CPU.
    command = (
        f"exec chromium {flags} --host-resolver-rules='MAP * ~NOTFOUND' --remote-debugging-pipe "
        f'--user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    )
    process = subprocess.Popen(
        ["sh", "-c", command, tmp_path_factory.mktemp("browser")], stdin=their_in, stdout=their_out
    )
    os.close(their_in)
    os.close(their_out)

    with os.fdopen(ours_in, "rb") as replies, os.fdopen(ours_out, "wb", buffering=0) as requests:

        def wait(is_awaited):
            while not is_awaited(message := json.loads(b"".join(iter(lambda: replies.read(1) or b"\0", b"\0")))):
                pass
            return message

        def ask(method, session=None, until=None, **params):
            number, target = next(numbers), {"sessionId": session} if session else {}
            requests.write(json.dumps({"id": number, "method": method, "params": params, **target}).encode() + b"\0")
            return wait(lambda reply: reply.get("method") == until if until else reply.get("id") == number).get(
                "result"
            )

        def opened(path, width):
            target = ask("Target.createTarget", url="about:blank")["targetId"]
            session = ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
            ask(
                "Emulation.setDeviceMetricsOverride",
                session,
                width=width,
                height=800,
                deviceScaleFactor=1,
                mobile=False,
            )
            ask("Page.enable", session)
            ask("Page.navigate", session, until="Page.loadEventFired", url=path.as_uri())

            def evaluate(script):
                result = ask("Runtime.evaluate", session, expression=script, returnByValue=True)
                assert "exceptionDetails" not in result, result
                return result["result"].get("value")

            return evaluate

        yield opened
    process.terminate()
    process.wait()
