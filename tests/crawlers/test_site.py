import json
import subprocess
import sys
from itertools import pairwise

import datasets
import pytest

import sagkit
from sagkit.crawlers import AtCoder
from sagkit.crawlers.client import login_cookie
from sagkit.trainers import train

CONSENT = "--permission=Agreed by letter"


def rows_of(folder):
    return {split: rows[:] for split, rows in sagkit.load_data(folder).items()}


def test_a_troubled_crawl_gives_a_set_that_load_dataset_opens(cli, site, tmp_path):
    cut = (200, {"Content-Length": 9999}, "<html>")
    site.faults = {
        "tasks/abc150_a": [(429, {}, "slow down"), (503, {"Retry-After": 1}, "")],
        "page=2": [cut, (200, {"Content-Length": None}, "<html><table>")],
        "submissions/2001": [(404, {}, "")],
    }
    result = cli(*site.command, CONSENT, "-o", "out")
    assert all(text in result.stderr + result.stdout for text in ("Plan: 4 problems", "HTTP 429", "tokens up to"))
    data = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "hf"))
    assert {split: len(set(rows["group"])) for split, rows in data.items()} == {"train": 2, "validation": 1, "test": 1}
    rows = {row["id"]: row for own in data.values() for row in own}
    assert len(rows) == 7
    row = rows["arc101_a-4000"]
    assert row["source"] == "#include <iostream>\nint main() {\n  int a; std::cin >> a;\n  std::cout << a + 4;\n}"
    first, second = "print(int(input()) + 4)", "a = int(input()) // 1\nif a < 99:\n    print(4 + a)"
    assert (row["references"], row["target"]) == ([first, second, "print(0)"], first)
    assert (row["contest"], row["tests"]) == ("abc151", [{"input": "1\n", "output": "5\n"}])
    assert row["source_origin"] == f"{site.url}/contests/abc151/submissions/4000"

    record = sagkit.describe_data(sagkit.load_data("out"))
    assert (record["permission"], record["token_lengths"]["python"]["programs"]) == ("Agreed by letter", 12)
    dropped = {"same_author": 88, "near_duplicate": 4, "too_long": 4, "deleted": 1, "problem_lacks_a_language": 0}
    assert record["steps"][0]["dropped"] == dropped
    times = [when for path, _, when in site.seen if path.endswith("abc150_a")]
    assert [later - earlier >= least for (earlier, later), least in zip(pairwise(times), (0.2, 1), strict=True)] == [
        True
    ] * 2
    assert all(headers["User-Agent"].startswith("sagkit/") for _, headers, _ in site.seen)

    stored = b"".join(path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file()).decode()
    assert not any(secret in stored + result.stderr + result.stdout for secret in (site.cookie, "TOKEN", "visitor"))
    assert "author0" not in json.dumps([rows, record])


def test_robots_txt_stops_it_before_any_submission(cli, site):
    result = cli(*site.command, "-o", "out")
    assert all(way in result.stderr for way in ("robots.txt disallows", "--codenet", "--permission"))
    assert (result.returncode, [path for path, _, _ in site.seen]) == (1, ["/robots.txt"])
    site.robots = "User-agent: *\nDisallow: /users/\n"
    assert cli(*site.command, "-o", "out").returncode == 0


LOGIN = '<html><form><input type="password" name="password"></form></html>'
LOGGED_OUT = '<script>var userScreenName = "";</script><select id="select-language"></select>'


@pytest.mark.parametrize(
    ("part", "answer", "message"),
    [
        ("f.Task", (302, {"Location": "/login"}, ""), "REVEL_SESSION has expired"),
        ("f.Task", (200, {}, LOGIN), "needs a login"),
        ("f.Task", (200, {}, LOGGED_OUT), "needs a login"),
        ("f.Task", (200, {}, "<html><p>A new design</p></html>"), "markup that sagkit does not know"),
        ("f.Task", (200, {}, "<table><tbody><tr><td>1</td></tr></tbody></table>"), "lacks a submission's id"),
        ("submissions/", (200, {}, "<html></html>"), "lacks the source code"),
        ("tasks/", (200, {}, '<div id="task-statement"></div>'), "lacks samples"),
        ("/tasks", (404, {}, ""), "Check --contests"),
        ("/tasks", (403, {}, ""), "HTTP 403"),
        ("/tasks", (503, {}, "<title>Just a moment...</title>"), "a challenge page"),
        ("/tasks", (200, {}, '<div class="cf-turnstile"></div>'), "a challenge page"),
        ("/tasks", (429, {"Retry-After": 7200}, ""), "Try later"),
        ("robots", (200, {}, "<html></html>"), "lacks rules"),
    ],
)
def test_a_refusal_or_a_strange_page_stops_it_at_once_and_is_not_kept(cli, site, tmp_path, part, answer, message):
    site.faults = {part: [answer]}
    command = [*site.command, CONSENT, "--contests=abc150", "--set=programs=1", "-o", "out"]
    result = cli(*command)
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)
    assert message in result.stderr
    assert [part in path for path, _, _ in site.seen].index(True) == len(site.seen) - 1
    assert cli(*command).returncode == 0


def test_the_cookie_goes_to_the_site_alone(cli, site, server, monkeypatch):
    site.faults = {"/tasks": [(302, {"Location": f"{server.url}/contests"}, "")]}
    assert "redirects to another site" in cli(*site.command, CONSENT, "-o", "out").stderr
    assert server.requests == []
    sent = [login_cookie(base) for base in ("https://atcoder.jp", "http://atcoder.jp", "https://mirror.invalid")]
    assert sent == [site.cookie, None, None]
    monkeypatch.setenv("REVEL_SESSION", "my secret\nvalue")
    assert "secret" not in cli(*site.command, CONSENT, "-o", "out").stderr
    monkeypatch.delenv("REVEL_SESSION")
    assert "no REVEL_SESSION was sent" in cli(*site.command, CONSENT, "-o", "out").stderr


def test_requests_keep_their_distance(cli, site):
    cli(*site.command, CONSENT, "--contests=abc150", "--delay=0.05", "-o", "out")
    assert min(later[2] - earlier[2] for earlier, later in pairwise(site.seen)) >= 0.05


@pytest.mark.slow
def test_a_killed_crawl_resumes_and_then_rebuilds_offline(cli, site, tmp_path):
    command = [*site.command, CONSENT, "--cache", "pages"]
    site.faults = {"submissions/3000": [lambda: process.kill() or (500, {}, "")]}
    process = subprocess.Popen([sys.executable, "-m", "sagkit", *command, "-o", "out"], cwd=tmp_path)
    assert process.wait() == -9
    assert cli(*command, "-o", "out").returncode == 0
    paths = [path for path, _, _ in site.seen]
    assert {path for path in paths if paths.count(path) > 1} == {"/robots.txt", "/contests/abc151/submissions/3000"}

    site.seen.clear()
    offline = ["crawl", "atcoder", "--contests=abc150-abc151", "--offline", "--cache=pages"]
    cli(*offline, "-o", "same")
    assert rows_of("same") == rows_of("out")
    cli(*offline, "--pair=python:c++", "--set=references=1", "--keep-handles", "-o", "other")
    other = sagkit.load_data("other")
    assert (other["test"][0]["source_author"], len(other["test"][0]["references"])) == ("author0", 1)
    assert sagkit.describe_data(other)["permission"] == "Agreed by letter"
    assert "are not stored" in cli(*offline, "--pair=cpp:java", "-o", "java").stderr
    assert site.seen == []


@pytest.mark.slow
def test_a_verified_set_trains_and_its_tests_run(cli, site, quick, needs):
    needs("bwrap", "g++")
    crawled = json.loads(cli(*site.command, CONSENT, "--verify", "--json", "-o", "out").stdout)["datasets"][0]
    assert crawled["steps"][0]["dropped"]["wrong_answer"] == 4
    train("isagwr", "out", settings=quick, output="run")
    result = json.loads(cli("evaluate", "run", "--execute", "--check-references", "--json").stdout)
    assert result["execution"]["references"]["passed"] == 4
    assert result["pass@1"] == 100 * result["execution"]["passed"] / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delay": 0.5}, "1 second or more"),
        ({"delay": 0, "base_url": "http://127.0.0.1.invalid"}, "1 second or more"),
        ({"delay": 0, "base_url": "http://localhost@mirror.invalid"}, "a scheme and a host alone"),
        ({"permission": " "}, "needs a statement"),
        ({"permission": "yes", "codenet": "."}, "Leave one out"),
        ({"contests": "abc233-abc150"}, "must rise"),
        ({"contests": "../users"}, "not a contest's id"),
        ({"pairs": ["cpp:c++"]}, "two different languages"),
        ({"pairs": ["cpp:rust"]}, "rust"),
        ({"reference": 2}, "mean atcoder.references"),
    ],
)
def test_bad_settings_are_refused_before_any_request(settings, message):
    with pytest.raises(sagkit.SagkitError, match=message):
        AtCoder(**settings)
