"""Drafting through a real llama.cpp on loopback, and through a fake for the faults."""

import json
import shlex
import shutil
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from llama_server import served
from loopback import serving

import sagkit
from sagkit.cards.provenance import rebuild_commands
from sagkit.core.retries import TransientError
from sagkit.data.schema.record import record_of
from sagkit.generators import chat_api
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt


@pytest.fixture(autouse=True)
def own_cache_and_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SAGKIT_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setattr(chat_api, "_FIRST_WAIT_SECONDS", 0)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")
def test_llama_cpp_writes_what_the_run_does(cli, causal_run, pairs, tmp_path):
    sources = list(causal_run.data["test"]["source"])
    with served(causal_run.generator, 4, "--api-key", "sk-secret", "-ctk", "f32", "-ctv", "f32") as url:
        assert cli("evaluate", causal_run.path, "--server", url, "--rounds=1", "-o", "o.jsonl").returncode == 0
        rows = list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()))
        assert [row["prediction"] for row in rows] == causal_run.generate(sources, rounds=1)
        assert (
            cli("augment", pairs, "--mode=sag", "--server", url, "--system=", "--max-tokens=2", "-o", "cut").returncode
            == 0
        )
        assert set(sagkit.load_data("cut")["train"]["draft_cut"]) == {True}
        twice = [
            cli(
                "generate",
                "--server",
                url,
                sources[0],
                "--system=",
                "--candidates=4",
                "--temperature=2",
                "--max-tokens=16",
            )
            for _ in "12"
        ]
    assert twice[0].stdout == twice[1].stdout
    assert len(set(twice[0].stdout.splitlines())) > 1


@pytest.fixture
def fake():
    """It answers with the message in a fence. `faults` has the statuses to give first for a message, or "drop".

    A fault may also be a status with its body. `refuses` maps a request to an error message, if it is to get one.
    """

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Retry-After", httpd.retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.reply(200, {"data": [{"id": name} for name in httpd.models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = body["messages"][-1]["content"].split("\n\n### Draft")[0].split("\n\nTranslate this")[0]
            text = text.split("\n\n")[-1]
            httpd.requests.append((self.headers["Authorization"], body))
            if text == chat_api._PROBE and not httpd.refuses(body):
                self.reply(*choice("OK"))
                return
            httpd.barrier.wait(30)
            if refusal := httpd.refuses(body):
                self.reply(400, {"error": {"message": refusal}})
                return
            if httpd.faults.get(text):
                if (fault := httpd.faults[text].pop(0)) != "drop":
                    self.reply(
                        *fault if isinstance(fault, tuple) else (fault, {"error": self.headers["Authorization"]})
                    )
                return
            time.sleep(0.5 if text == "slow" else 0)
            httpd.paid.append(text)
            message = {"content": f"Here:\n```python\n{text} = 1\n```\nDone."}
            self.reply(200, {"choices": [{"message": message, "finish_reason": "length" if text == "d" else "stop"}]})

        def log_message(self, *_):
            pass

    with serving(Handler) as httpd:
        httpd.models, httpd.faults, httpd.paid, httpd.barrier = ["coder"], {}, [], threading.Barrier(1)
        httpd.requests, httpd.refuses, httpd.retry_after = [], lambda body: None, "0"
        yield httpd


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
    fake.barrier, fake.faults, fake.retry_after = threading.Barrier(3), {"refused": [404], "limited": [429]}, "200.5"
    server, prompts = sagkit.Server(url=fake.url), [Prompt(text) for text in ("slow", "refused", "limited")]
    began = time.monotonic()
    with pytest.raises(sagkit.SagkitError, match="answered 404"):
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
    fake.faults = {"a": [401, (200, {})]}
    assert '401: {"error": "Bearer ***"} Put its key in' in augment("-o", "out").stderr
    assert "did not answer as OpenAI's" in augment("-o", "out").stderr
    fake.models = ["small", "large"]
    assert "Name one with --model: small, large" in augment("-o", "out").stderr
    assert augment("-o", "out", "--model=large").returncode == 0
    assert "sk-2" not in (refused := cli("generate", "--server", fake.url.replace("//", "//me:sk-2@"), "a").stderr)
    assert "any key in the variable" in refused
    assert "goes with --server" in cli("generate", "run", "a", "--concurrency=2").stderr


def choice(content, ending="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": ending}]}


def test_openais_key_goes_only_to_openai(cli, fake, monkeypatch, tmp_path):
    monkeypatch.delenv("SAGKIT_API_KEY")
    (tmp_path / "netrc").write_text("default login me password private")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert cli("generate", "--server", fake.url, "a").stdout == "a = 1\n"
    assert [key for key, _ in fake.requests] == [None]
    own = ["https://api.openai.com/v1", "https://eu.api.openai.com:443/v1"]
    others = ["http://api.openai.com/v1", "https://api.openai.com.example/v1", "https://example/api.openai.com/v1"]
    others += ["https://example\\.api.openai.com/v1", "https://api.openai.com:8443/v1"]
    assert [url for url in own + others if chat_api.key_variable(url) == "OPENAI_API_KEY"] == own


def test_rows_with_no_answer_are_named_and_the_rest_are_saved(augment, cli, fake):
    def faults():
        return {"a": [(400, {"error": "too long"})], "b": [choice(None)], "c": [choice("c = ", "content_filter")]}

    fake.faults = faults()
    ended = augment("-o", "out")
    assert "3 of 4 got no answer" in ended.stderr and "train-0: the server answered 400" in ended.stderr
    rows = sagkit.load_data("out")["train"][:]
    assert (rows["draft"], rows["draft_origin"]) == ([None] * 3 + ["d = 1"], ["failed"] * 3 + ["generator"])
    fake.faults = faults() | {"d": [500] * 7}
    assert "4 of 4 got no answer" in augment("-o", "none").stderr and not Path("none").exists()
    fake.faults = faults()
    lines = [json.loads(line) for line in cli("generate", "--server", fake.url, "--input=d.csv").stdout.splitlines()]
    assert [line.get("failure", "")[:18] for line in lines] == [
        *("the server answere", "the reply is empty", "the reply was filt", "")
    ]
    fake.faults = {"a": [choice("a = ", "abort")]}
    assert [cli("generate", "--server", fake.url, text).returncode for text in "adb"] == [1, 1, 0]


def test_a_server_that_refuses_everything_is_soon_left_alone(fake):
    fake.refuses = lambda body: "no such model"
    with pytest.raises(sagkit.SagkitError, match=r"fails whatever the prompt: .*no such model"):
        sagkit.Server(url=fake.url, concurrency=1).draft([Prompt(str(number)) for number in range(5000)], Sampling())
    assert len(fake.requests) < 1000


def test_an_outage_stops_the_command_and_its_answers_are_kept(augment, fake):
    fake.refuses = lambda body: len(fake.paid) >= 2 and "Your credit balance is too low."
    stopped = augment("-o", "out", "--concurrency=1")
    assert stopped.returncode == 1 and "credit balance" in stopped.stderr and not Path("out").exists()
    fake.refuses = lambda body: None
    assert (augment("-o", "out").returncode, sorted(fake.paid)) == (0, list("abcd"))


@pytest.mark.parametrize(
    ("faults", "failure"),
    [
        ([(403, {"error": "flagged"})], "403"),
        ([(200, {"error": {"message": "Provider down"}})], "Provider down"),
        ([504] * 7, "504"),
        (["drop"] * 3, "no usable answer"),
        ([(400, {"error": "Not allowed: set the temperature, seed and system"})], "Not allowed"),
        ([choice("I'm sorry, but I can't help with that.")], "has no code"),
        ([choice("a = (", "insufficient_system_resource")], "aborted"),
        ([choice('a = "\ud83d"')], "not valid text"),
    ],
)
def test_one_prompts_fault_costs_only_its_row(fake, faults, failure):
    fake.faults = {"a": faults, "b": [choice("\ud83d\n```\nb = 1\n```")]}
    prompts = [Prompt(text, language="python", instruction="Write code.") for text in "abc"]
    outputs = sagkit.Server(url=fake.url, concurrency=1).draft(prompts, Sampling())
    assert failure in outputs[0].failure and [output.text for output in outputs] == ["", "b = 1", "c = 1"]
    assert all(body["temperature"] == 0 and len(body["messages"]) == 2 for _, body in fake.requests)


def test_a_second_command_for_one_output_pays_nothing(augment, fake):
    from sagkit.cli.augment import _reserved

    with _reserved(Path("out")):
        assert "Another command is drafting for out" in augment("-o", "out").stderr
    assert fake.requests == [] and augment("-o", "out").returncode == 0


def test_a_signature_names_a_refused_temperature(augment, cli, fake):
    fake.refuses = lambda body: "temperature" in body and "Unsupported value: 'temperature'"
    evaluated = cli("evaluate", "--server", fake.url, "--data=d.csv", "--json")
    assert "|server:coder|refused:temperature|" in json.loads(evaluated.stdout)["signature"]


def test_a_reasoning_model_gets_the_parameters_that_it_takes(augment, fake):
    def refuses(body):
        if "max_tokens" in body:
            return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        if len(body["messages"]) > 1:
            return "System role not supported"
        return next((f"Unsupported value: '{name}'" for name in ("temperature", "top_p") if name in body), None)

    fake.refuses = refuses
    ended = augment("-o", "out", "--top-p=0.9", "--concurrency=1")
    assert (ended.returncode, ended.stderr.count("samples with its own")) == (0, 2)
    assert (len(fake.requests), fake.requests[-1][1]["max_completion_tokens"]) == (10, 1024)
    assert fake.requests[-1][1]["messages"][0]["content"].startswith("Write the code")


def test_a_spent_quota_is_not_retried_and_a_wait_may_be_a_decimal(augment, fake):
    fake.faults = {"a": [(429, {"error": {"code": "insufficient_quota"}})] * 2}
    assert "is spent" in augment("-o", "out", "--concurrency=1").stderr and len(fake.faults["a"]) == 1
    assert [TransientError("", header).wait for header in ("1.5", "7", "soon", "", None)] == [1.5, 7, 0, 0, 0]


def test_answers_outlive_a_later_error_and_another_commands_success(augment, fake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sagkit, "save_data", lambda *_: sys.exit(143))
        assert augment("-o", "first").returncode == 143
    assert (augment("-o", "second").returncode, len(fake.paid)) == (0, 4)
    assert (augment("-o", "third").returncode, len(fake.paid)) == (0, 8)
    assert (augment("-o", "first").returncode, len(fake.paid)) == (0, 8)
    shutil.rmtree("first")
    assert (augment("-o", "first").returncode, len(fake.paid)) == (0, 12)


def test_a_pipeline_is_checked_before_its_first_request(cli, augment, fake, tmp_path):
    steps = f'[[steps]]\nmode = "sag"\nserver.url = "{fake.url}"\n[[steps]]\nmode = "sag"\nmodel = "."\n'
    (tmp_path / "p.toml").write_text(steps)
    assert cli("augment", "d.csv", "--pipeline=p.toml", "-o", "out").returncode == 1
    assert fake.requests == []


def test_the_model_is_told_the_task_and_the_card_can_rebuild_the_data(augment, cli, fake):
    augment("-o", "out", "--language=cpp:python", "--max-tokens=99")
    system, user = fake.requests[0][1]["messages"]
    assert "C++ code to Python" in system["content"]
    assert user["content"] in [f"{source}\n\nTranslate this C++ code to Python." for source in "abcd"]
    command = rebuild_commands(record_of(sagkit.load_data("out"))).replace("http://localhost:8080/v1", fake.url)
    fake.models, asked = ["other", "coder"], sorted(map(str, fake.requests))
    fake.requests.clear()
    assert cli(*shlex.split(command)[1:]).returncode == 0
    assert sorted(map(str, fake.requests)) == asked
    cli("generate", "--server", fake.url, "--model=coder", "--language=cpp:python", "--system=", "a")
    assert fake.requests[-1][1]["messages"] == [{"role": "user", "content": "a"}]


def test_generate_keeps_the_rows_ids(cli, fake, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 7, "source": "a"}\n{"id": 3, "source": "b"}\n')
    lines = cli("generate", "--server", fake.url, "--input=in.jsonl", "--candidates=2").stdout.splitlines()
    assert [(line["id"], line["source"]) for line in map(json.loads, lines)] == [(7, "a"), (7, "a"), (3, "b"), (3, "b")]


def test_a_cut_answer_fails_in_evaluate_and_again_in_score(augment, cli, fake):
    evaluated = cli("evaluate", "--server", fake.url, "--data=d.csv", "--json", "-o", "o.jsonl")
    scored = cli("score", "--predictions=o.jsonl", "--json")
    assert [json.loads(ended.stdout)["exact_match"] for ended in (evaluated, scored)] == [75, 75]


def test_answers_that_cannot_be_judged_are_kept(cli, fake, needs, tmp_path):
    needs("bwrap")
    (tmp_path / "d.jsonl").write_text('{"source": "a", "target": "a = 1", "tests": ["assert a == 1"]}')
    fake.faults = {"a": [choice("import yaml\na = 1")]}
    ended = cli("evaluate", "--server", fake.url, "--data=d.jsonl", "--language=python", "--execute")
    [kept] = (tmp_path / "cache").glob("answers-*.jsonl")
    assert ended.returncode == 1 and str(kept) in ended.stderr
    scored = cli("score", "--predictions", kept, "--language=python", "--execute", "--library=PyYAML", "--json")
    assert json.loads(scored.stdout)["pass@1"] == 100
