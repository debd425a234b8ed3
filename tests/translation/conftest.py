import pytest
from loopback import chat_server
from source_trees import tree

import sagkit


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """A loopback chat server. It gives its `answers` in turn, and then repeats the last.

    An answer is code, None for a reply that was cut off, or a function from the user's message to either.
    """
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))

    def reply(body):
        httpd.bodies.append(body)
        httpd.asked.append(message := body["messages"][-1]["content"])
        answer = httpd.answers.pop(0) if httpd.answers[1:] else httpd.answers[0]
        code = answer(message) if callable(answer) else answer
        return None if code is None else f"Here it is:\n```\n{code}\n```"

    with chat_server(reply) as httpd:
        httpd.answers, httpd.asked, httpd.bodies = [], [], []
        yield httpd


@pytest.fixture
def translate(replay, tmp_path, needs):
    def run(files, *answers, pair="cpp:python", max_tokens=4096, **options):
        needs(*["bwrap", *pair.split(":")] * options.get("verify", False))
        replay.answers[:], server = answers, sagkit.Server(url=replay.url, max_tokens=max_tokens)
        return sagkit.translate(server, tree(tmp_path / "src", files), tmp_path / "out", pair=pair, **options)

    return run
