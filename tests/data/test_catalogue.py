import hashlib
import json

import pytest

from sagkit import SagkitError, load_data
from sagkit.data.catalogue import catalogue
from sagkit.data.download import download
from sagkit.data.record import record_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))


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
    with pytest.raises(SagkitError, match=r"has no conala-test\.json"):
        load_data("conala", from_folder=tmp_path)


def test_addresses_and_checksums_are_upstreams(shared):
    listed = [line.split("\t") for line in (shared / "MANIFEST.tsv").read_text().splitlines()]
    upstream = {f"https://raw.githubusercontent.com/{'/'.join(row[1:4])}": row[4] for row in listed}
    for entry in catalogue().values():
        for name, sha256 in entry["sha256"].items():
            assert upstream[entry["url"] + name] == sha256


def test_an_entry_is_downloaded_once(conala, shared, server, monkeypatch):
    monkeypatch.setitem(catalogue()["conala"], "url", f"{server.url}/")
    server.pages = {f"/{file.name}": (file.read_bytes(), {}) for file in (shared / "conala").iterdir()}
    for _ in range(2):
        assert load_data("conala")["test"][:] == conala["test"][:]
    assert len(server.requests) == 2


def test_a_cut_download_is_not_kept(server):
    sha256 = hashlib.sha256(b"whole").hexdigest()
    server.pages["/file"] = (b"who", {"Content-Length": 5})
    with pytest.raises(SagkitError, match="--from"):
        download(f"{server.url}/file", sha256)
    server.pages["/file"] = (b"whole", {})
    assert download(f"{server.url}/file", sha256).read_bytes() == b"whole"
