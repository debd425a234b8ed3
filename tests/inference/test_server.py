"""Drafting through a real llama.cpp on loopback, and through a fake for the faults."""

import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from llama_server import served

import sagkit
from sagkit.generators import server as client
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt


@pytest.fixture(autouse=True)
def own_cache_and_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SAGKIT_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setattr(client, "_FIRST_WAIT_SECONDS", 0)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")
def test_llama_cpp_writes_what_the_run_does(cli, causal_run, pairs, tmp_path):
    sources = list(causal_run.data["test"]["source"])
    with served(causal_run.generator, 4, "--api-key", "sk-secret", "-ctk", "f32", "-ctv", "f32") as url:
        assert cli("evaluate", causal_run.path, "--server", url, "--rounds=1", "-o", "o.jsonl").returncode == 0
        rows = list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()))
        assert [row["prediction"] for row in rows] == causal_run.generate(sources, rounds=1)
        assert cli("augment", pairs, "--mode=sag", "--server", url, "--max-tokens=2", "-o", "cut").returncode == 0
        assert set(sagkit.load_data("cut")["train"]["draft_cut"]) == {True}
        twice = [
            cli("generate", "--server", url, sources[0], "--candidates=4", "--temperature=2", "--max-tokens=16")
            for _ in "12"
        ]
    assert twice[0].stdout == twice[1].stdout
    assert len(set(twice[0].stdout.splitlines())) > 1


@pytest.fixture
def fake():
    """It answers with the message in a fence. `faults` has the statuses to give first for a message, or "drop"."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Retry-After", httpd.retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.reply(200, {"data": [{"id": name} for name in httpd.models]})

        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            httpd.barrier.wait(30)
            if httpd.faults.get(text):
                if (fault := httpd.faults[text].pop(0)) != "drop":
                    self.reply(fault, {"error": self.headers["Authorization"]})
                return
            time.sleep(0.5 if text == "slow" else 0)
            httpd.paid.append(text)
            message = {"content": f"Here:\n```python\n{text} = 1\n```\nDone."}
            self.reply(200, {"choices": [{"message": message, "finish_reason": "length" if text == "d" else "stop"}]})

        def log_message(self, *_):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.models, httpd.faults, httpd.paid, httpd.barrier = ["coder"], {}, [], threading.Barrier(1)
    httpd.url, httpd.retry_after = f"http://127.0.0.1:{httpd.server_port}", "0"
    threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.fixture
def augment(cli, fake, tmp_path):
    (tmp_path / "d.csv").write_text("source,target\n" + "".join(f"{name},{name} = 1\n" for name in "abcd"))
    return lambda *flags: cli("augment", "d.csv", "--mode=sag", "--server", fake.url, *flags)


def test_requests_run_together_and_answers_are_unwrapped_and_marked(augment, cli, fake, tmp_path):
    fake.barrier = threading.Barrier(4)
    assert "cut off 1 of 4" in augment("-o", "out", "--save-pipeline=p.toml").stderr
    rows = sagkit.load_data("out")["train"][:]
    assert (rows["draft"], rows["draft_cut"]) == (rows["target"], [False, False, False, True])
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "127.0.0.1" not in (tmp_path / "out/sagkit.json").read_text()
    assert cli("augment", "d.csv", "--pipeline=p.toml", "-o", "again").returncode == 0
    assert json.loads(cli("evaluate", "--server", fake.url, "--data=d.csv", "--json").stdout)["exact_match"] == 100


def test_faults_are_retried_and_nothing_is_paid_for_twice(augment, fake):
    fake.faults = {"a": [429, 500, "drop"], "c": [503] * 7}
    stopped = augment("-o", "out", "--concurrency=1")
    assert (stopped.returncode, fake.paid[:2]) == (1, ["a", "b"]), stopped.stderr
    assert "answered 503" in stopped.stderr
    assert "Reusing" in augment("-o", "out").stderr
    assert sorted(fake.paid) == list("abcd")
    augment("-o", "anew")
    assert len(fake.paid) == 8


def test_a_failure_ends_the_waits_at_once_and_keeps_the_answers_under_way(fake, tmp_path):
    fake.barrier, fake.faults, fake.retry_after = threading.Barrier(3), {"refused": [400], "limited": [429]}, "200"
    server, prompts = sagkit.Server(url=fake.url), [Prompt(text) for text in ("slow", "refused", "limited")]
    began = time.monotonic()
    with pytest.raises(sagkit.SagkitError, match="answered 400"), server.job():
        server.draft(prompts, Sampling())
    assert time.monotonic() - began < 60
    assert [(path.name, path.stat().st_mode & 0o777) for path in (tmp_path / "cache").iterdir()] == [
        ("store.sqlite", 0o600)
    ]
    fake.barrier = threading.Barrier(1)
    assert [output.text for output in server.draft(prompts, Sampling())] == ["slow = 1", "refused = 1", "limited = 1"]
    assert sorted(fake.paid) == ["limited", "refused", "slow"]


def test_the_fingerprint_follows_what_decides_the_answers_and_lacks_the_key(fake):
    def fingerprint(**settings):
        return sagkit.Server(**{"url": fake.url} | settings).fingerprint()

    changes = [{}, {"url": f"{fake.url}/other"}, {"model": "large"}, {"system": "Be brief."}, {"max_tokens": 9}]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
    assert fingerprint() == fingerprint(model="coder", concurrency=1) and "sk-secret" not in fingerprint()


def test_mistakes_name_their_cause_and_never_the_key(augment, cli, fake):
    fake.faults = {"a": [401, 200]}
    assert '401: {"error": "Bearer ***"} Put its key in' in augment("-o", "out").stderr
    assert "did not answer as OpenAI's" in augment("-o", "out").stderr
    fake.models = ["small", "large"]
    assert "Name one with --model: small, large" in augment("-o", "out").stderr
    assert augment("-o", "out", "--model=large").returncode == 0
    assert "sk-2" not in (refused := cli("generate", "--server", fake.url.replace("//", "//me:sk-2@"), "a").stderr)
    assert "any key in the variable" in refused
    assert "goes with --server" in cli("generate", "run", "a", "--concurrency=2").stderr
