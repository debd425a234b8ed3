import shlex
import shutil
from pathlib import Path

import pytest

import sagkit
from sagkit.cards.provenance import rebuild_commands
from sagkit.crawlers import AtCoder, condefects
from sagkit.data.readers.archives import read_members, sha256_of_members
from sagkit.data.schema.record import record_of

JAVA = "class Main {{ // by me\n  void f() {{ {} }}\n}}"
PROGRAMS = {
    "Java/9": JAVA.format("a();"),
    "Java/10": JAVA.format("for (;;) b(1, 2);"),
    "Python/7": "print(1)\n",
    "Python/8": "for x in y:\n    z = x\n",
}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))
    for problem in ("abc300_a", "abc300_b", "arc150_a"):
        for name, code in PROGRAMS.items():
            (folder := tmp_path / "ConDefects/Code" / problem / name).mkdir(parents=True)
            suffix = "java" if "Java" in name else "py"
            (folder / f"correctVersion.{suffix}").write_text(code)
            (folder / f"faultyVersion.{suffix}").write_text("wrong")
    members = read_members(tmp_path / "ConDefects", condefects._PROGRAM)
    monkeypatch.setattr(condefects, "SHA256", sha256_of_members(members))
    return tmp_path / "ConDefects"


def packed(clone, kind):
    return Path(shutil.make_archive(clone, kind, clone.parent, clone.name))


def rows(**settings):
    return AtCoder(test=0, validation=0, **settings).datasets()["java-python"]["train"].to_list()


def test_rows_have_the_accepted_programs_oldest_first_and_no_tests(clone):
    first, second, *others = rows(condefects=clone)
    assert (first["id"], second["id"], len(others)) == ("abc300_a-9", "abc300_a-10", 4)
    assert first["references"] == ["print(1)", "for x in y:\n    z = x"] and "by me" not in first["source"]
    assert first["source_origin"] == "ConDefects/Code/abc300_a/Java/9/correctVersion.java"
    assert not first.keys() & {"tests", "title", "several_answers"}
    assert {row["contest"] for row in rows(condefects=clone, contests="arc150")} == {"arc150"}


def test_archives_and_a_windows_clone_read_alike(clone, capsys):
    expected = rows(condefects=clone)
    assert rows(condefects=packed(clone, "gztar")) == rows(condefects=packed(clone, "zip")) == expected
    for file in clone.rglob("*Version.*"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert rows(condefects=clone / "Code") == expected
    assert "may not compare" not in capsys.readouterr().err
    (clone / "Code/abc300_a/Python/7/correctVersion.py").write_text("print(2)")
    assert record_of(AtCoder(condefects=clone).datasets()["java-python"])["modified_programs"]
    assert "may not compare" in capsys.readouterr().err


def test_with_no_source_it_is_downloaded_and_checked_by_its_contents(cli, clone, server, monkeypatch):
    monkeypatch.setattr(condefects, "URL", f"{server.url}/commit.tar.gz")
    (clone / "Tool.py").write_text("Upstream's archive has more than the programs.")
    whole = packed(clone, "gztar").read_bytes()
    (clone / "Code/abc300_a/Python/7/correctVersion.py").write_text("print(2)")
    for wrong in (packed(clone, "gztar").read_bytes(), whole[:-200], b"no archive"):
        server.pages["/commit.tar.gz"] = (wrong, {})
        assert "expected checksum" in cli("crawl", "atcoder", "-o", "out").stderr
    server.pages["/commit.tar.gz"] = (whole, {})
    assert cli("crawl", "atcoder", "-o", "out").returncode == 0
    data = sagkit.load_data("out")
    assert cli(*shlex.split(rebuild_commands(record_of(data)))[1:]).returncode == 0
    assert sagkit.load_data("rebuilt")["train"][:] == data["train"][:] and len(server.requests) == 4
    card = cli("push", "out", "me/set", "--dry-run").stdout
    assert "from [ConDefects](https://github.com/appmlk/ConDefects)" in card and "CC-BY-SA-4.0" in card
    Path("p.jsonl").write_text('{"prediction": "print(1)"}\n' * 2)
    assert "--codenet" in cli("score", "--predictions=p.jsonl", "--data=out", "--execute").stderr


@pytest.mark.parametrize("flag", ["--pair=cpp:python", "--verify", "--keep-handles", "--contests=abc150"])
def test_what_it_lacks_is_refused_with_the_sources_that_have_it(cli, clone, flag):
    done = cli("crawl", "atcoder", "--condefects", clone, flag, "-o", "out")
    assert done.returncode == 1 and "--codenet" in done.stderr and "live site" in done.stderr


def test_with_several_pairs_the_next_step_names_one(cli, clone):
    ended = cli("crawl", "atcoder", f"--condefects={clone}", "--pair=java:python", "--pair=python:java", "-o", "both")
    assert "3 of 3 problem(s) have programs in both python and java" in ended.stderr
    assert cli(*shlex.split(ended.stderr.rpartition("Next: sagkit ")[2])).returncode == 0


def test_mistakes(clone, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copytree(clone, tmp_path / "older")
    (tmp_path / "older/Code/abc300_a/Python/7/correctVersion.py").write_text("print(2)")
    for settings, message in [
        ({"condefects": tmp_path / "empty"}, "is not ConDefects"),
        ({"condefects": tmp_path / "absent"}, "Cannot read"),
        ({"condefects": tmp_path}, "two versions"),
        ({"condefects": clone, "codenet": clone}, "Leave one out"),
        ({"condefects": clone, "permission": "yes"}, "Leave one out"),
    ]:
        with pytest.raises(sagkit.SagkitError, match=message):
            rows(**settings)


@pytest.mark.slow
def test_the_real_archive_has_the_known_digest(shared):
    data = AtCoder(condefects=shared / "condefects/ConDefects.tar.gz", contests="abc300").datasets()["java-python"]
    assert not record_of(data)["modified_programs"]
    assert "abc300_a-41332260" in [name for rows in data.values() for name in rows["id"]]
