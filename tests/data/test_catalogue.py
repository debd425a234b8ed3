import hashlib
import json
import re
import types

import pytest

from sagkit import SagkitError, list_data, load_data
from sagkit.data.catalogue.entries import address_of, catalogue, downloaded
from sagkit.data.readers.download import download
from sagkit.data.schema.record import record_of
from sagkit.metrics.protocols import check_protocol
from sagkit.trainers import train


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr("tenacity.nap.time", types.SimpleNamespace(sleep=seconds.append))
    return seconds


def test_conala(conala, shared):
    assert conala.num_rows == {"train": 2379, "test": 500}
    for row, upstream in zip(conala["test"], json.loads((shared / "conala/conala-test.json").read_text()), strict=True):
        assert row["source"] == (upstream["rewritten_intent"] or upstream["intent"])
        assert (row["target"], row["group"]) == (upstream["snippet"], str(upstream["question_id"]))
    assert record_of(conala)["modified_files"] == []


def test_hearthstone(hearthstone):
    assert hearthstone.num_rows == {"train": 533, "validation": 66, "test": 66}
    assert hearthstone["validation"][0]["target"].startswith("class AssassinsBlade(WeaponCard):\n    def __init__")
    assert record_of(hearthstone)["target_language"] == "python"


def test_a_windows_copy_reads_alike_and_a_lost_line_is_refused(hearthstone, shared, tmp_path):
    for file in (shared / "hearthstone").iterdir():
        (tmp_path / file.name).write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    with (tmp_path / "train_hs.in").open("a") as file:
        file.write("  \n")
    assert load_data("hearthstone", from_folder=tmp_path)["train"][:] == hearthstone["train"][:]
    (tmp_path / "dev_hs.in").write_text("one line\n")
    with pytest.raises(SagkitError, match=r"has 1 lines and .* has 66"):
        load_data("hearthstone", from_folder=tmp_path)


def test_from_names_what_is_missing(tmp_path):
    with pytest.raises(SagkitError, match=r"has no conala-train\.json"):
        load_data("conala", from_folder=tmp_path)


def test_addresses_and_checksums_are_upstreams(shared):
    listed = [line.split("\t") for line in (shared / "MANIFEST.tsv").read_text().splitlines()]
    upstream = {f"https://raw.githubusercontent.com/{'/'.join(row[1:4])}": row[4] for row in listed}
    upstream[address_of("magic", "train_magic.in")] = re.search(
        r"`train_magic.in` \(sha256 `(\w+)`", (shared / "README.md").read_text("utf-8")
    )[1]
    for name, entry in catalogue().items():
        for file in [
            file for files in entry["splits"].values() for file in files if not {"manual", "built"} & {*entry}
        ]:
            assert re.search("/[0-9a-f]{40}/", address_of(name, file))
            assert upstream.get(address_of(name, file)) == entry["sha256"].get(file)


def test_an_entry_is_downloaded_once(conala, shared, server, monkeypatch):
    monkeypatch.setitem(catalogue()["conala"], "url", f"{server.url}/")
    server.pages = {f"/{file.name}": (file.read_bytes(), {}) for file in (shared / "conala").iterdir()}
    for _ in range(2):
        assert load_data("conala")["test"][:] == conala["test"][:]
    assert len(server.requests) == 2


@pytest.mark.parametrize("sha256", [hashlib.sha256(b"whole").hexdigest(), None])
def test_a_bad_download_is_not_kept_and_a_damaged_copy_is_fetched_again(server, sha256, waits):
    for page in ((b"who", {"Content-Length": 5}), (b"<p>Log in", {"Content-Type": "text/html"})):
        server.pages["/file"] = page
        with pytest.raises(SagkitError, match="or bring it"):
            download(f"{server.url}/file", sha256, "bring it")
    server.pages["/file"] = (b"whole", {})
    download(f"{server.url}/file", sha256, "").write_bytes(b"wh")
    for _ in range(2):
        assert download(f"{server.url}/file", sha256, "").read_bytes() == b"whole"
    assert len(server.requests) == 5 + 1 + 2


def test_a_download_outlasts_passing_faults_and_waits_as_asked(server, waits):
    server.pages["/file"] = (b"whole", {})
    server.faults = ["drop", (429, {"Retry-After": 30}), (503, {"Retry-After": "soon"}), (200, {"Content-Length": 5})]
    assert download(f"{server.url}/file", hashlib.sha256(b"whole").hexdigest(), "").read_bytes() == b"whole"
    assert waits == [1, 30, 4, 8]


@pytest.mark.parametrize(
    ("fault", "tries"), [((502, {}), 5), ((404, {}), 1), ((403, {}), 1), ((429, {"Retry-After": 3600}), 1)]
)
def test_a_download_gives_up_when_waiting_cannot_help(server, waits, fault, tries):
    server.faults = [fault] * 9
    with pytest.raises(SagkitError, match=f"Cannot download.*{fault[0]}"):
        download(f"{server.url}/file", None, "")
    assert len(server.requests) == tries


def test_magics_training_files_are_checked_as_far_as_they_are_known(server, monkeypatch, capsys):
    monkeypatch.setitem(catalogue()["magic"], "url", f"{server.url}/")
    server.pages = {"/train_magic.in": (b"card\n" * 11969, {}), "/train_magic.out": (b"code\n" * 11968, {})}
    with pytest.raises(SagkitError, match="expected checksum"):
        downloaded("magic", "train_magic.in", "")
    with pytest.raises(SagkitError, match="11,968 lines, and should have 11,969"):
        downloaded("magic", "train_magic.out", "")
    server.pages["/train_magic.out"] = (b"code\n" * 11969, {})
    assert downloaded("magic", "train_magic.out", "").read_bytes() == b"code\n" * 11969
    assert "No checksum is known for train_magic.out" in capsys.readouterr().err


def test_other_bytes_than_upstreams_are_refused(server):
    server.pages["/file"] = (b"other", {})
    with pytest.raises(SagkitError, match="expected checksum"):
        download(f"{server.url}/file", "0" * 64, "")


@pytest.mark.parametrize(
    ("name", "folder", "absent"),
    [
        ("mariancg-13k", "mariancg/CoNaLa", []),
        ("mariancg-26k", "mariancg", []),
        ("django", "django", []),
        ("magic", "magic", ["train"]),
        ("magic-small", "magic-small", ["validation", "test"]),
        ("magic-small", ".", []),
        ("codexglue-java-cs", "codexglue-trans", []),
        ("aixbench", "aixbench", []),
    ],
)
def test_entries_have_their_published_sizes(shared, capsys, name, folder, absent):
    data = load_data(name, from_folder=shared / folder)
    assert data.num_rows == {split: size for split, size in catalogue()[name]["rows"].items() if split not in absent}
    assert record_of(data)["modified_files"] == []
    assert re.findall(r"has no (\w+) split", capsys.readouterr().err) == absent


def test_codexglues_directions_mirror_each_other(shared):
    there, back = (load_data(f"codexglue-{way}", from_folder=shared)["test"][:] for way in ("java-cs", "cs-java"))
    assert there["source"][0].startswith("public void serialize(")
    assert (there["source"], there["target"]) == (back["target"], back["source"])


def test_one_sets_files_do_not_pass_for_anothers(shared):
    with pytest.raises(SagkitError, match="belongs to mariancg-26k"):
        load_data("mariancg-13k", from_folder=shared / "mariancg/CoNaLa-Large")
    with pytest.raises(SagkitError, match="looks like magic-small"):
        load_data("magic", from_folder=shared / "magic-small")


def test_django_is_refused_without_all_its_lines(tmp_path):
    for name in ("all.anno", "all.code"):
        (tmp_path / name).write_text("x\n")
    with pytest.raises(SagkitError, match="split by position"):
        load_data("django", from_folder=tmp_path)


def test_aixbench_l_is_a_manual_download_whose_test_rows_are_not_scored(cli, quick, tmp_path):
    with pytest.raises(SagkitError, match=r"SkCoder.*--from"):
        load_data("aixbench-l")
    for name, numbers in (("train", range(8)), ("dev", [9])):
        rows = [{"input": f"get {n}", "output": f"int f() {{ return {n}; }}", "input_tokens": []} for n in numbers]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = {"task_id": 0, "raw_nl": "Pad it", "signature": "String pad(int n)"}
    (tmp_path / "dataset_autotest_nl.jsonl").write_text(json.dumps(task))
    data = load_data("aixbench-l", from_folder=tmp_path)
    assert data["validation"][0]["target"] == "int f() { return 9; }"
    assert (data["test"][0]["source"], data["test"][0]["task_id"]) == ("Pad it\nString pad(int n)", 0)
    assert list(train("seq2seq", data, settings=quick, output="run").manifest["scores"]) == ["validation"]
    assert "no reference answers" in cli("evaluate", "run").stderr


def test_every_entry_is_credited():
    for entry in list_data():
        assert all(entry[key] for key in ("licence", "citation", "source_language", "target_language"))
        check_protocol(entry["protocol"])
