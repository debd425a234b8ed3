import json
import re
from pathlib import Path

import pytest
from loopback_hub import NARROW, READER, STRANGER, metadata_of

import sagkit
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.dataset_folder import save_several
from sagkit.data.schema.record import with_record

DATA = ("dataset", "me/pairs")
DENIED = (403, b"<Error><Code>AccessDenied</Code></Error>", {"Content-Type": "application/xml"})


def loaded(user, *names):
    script = f"import json; print(json.dumps({{k: v[:] for k, v in datasets.load_dataset(*{names}).items()}}))"
    return json.loads(user.python(script))


def rows_of(folder):
    return {split: rows[:] for split, rows in sagkit.load_data(folder).items()}


def edit_card(repo, old, new):
    assert old in repo.card
    repo.commit(repo.files | {"README.md": repo.card.replace(old, new).encode()})


def test_a_dataset_lands_privately_in_one_commit_and_loads_back(user, hub, saved):
    (saved / "notes.txt").write_text("private")
    result = json.loads(user.runs("push", saved, "pairs", "--json").stdout)
    repo = hub.repos[DATA]
    assert repo.private
    assert len(repo.commits) == 2
    assert result["commit"] == repo.head
    assert sorted(repo.files) == [
        *(".gitattributes", "README.md", "sagkit.json", "test.parquet", "train.parquet", "validation.parquet")
    ]
    assert loaded(user, "me/pairs") == rows_of(saved)
    user.runs("push", saved, "me/pairs")
    assert len(repo.commits) == 2


def test_a_split_in_several_files_is_pushed_scanned_and_replaced(user, hub, saved, splits, tmp_path, monkeypatch):
    monkeypatch.setattr("sagkit.data.schema.rows.BATCH_ROWS", 1)
    rows = [(f"say {n}", f"print({n})") for n in range(24)]
    sagkit.save_data(splits(train=[*rows, ("log in", f"token = 'hf_{'a1B' * 12}'")]), tmp_path / "large")
    assert "train-00002-of-00003.parquet, row 5" in user.fails("push", "large", "me/pairs", "--public")
    user.runs("push", "large", "me/pairs", "--allow-secrets")
    assert loaded(user, "me/pairs") == rows_of(tmp_path / "large")
    assert json.loads(hub.repos[DATA].files["sagkit.json"])["format_version"] == 2
    user.runs("data", "get", "me/pairs", "-o", "back")
    assert rows_of(tmp_path / "back") == rows_of(tmp_path / "large")
    user.runs("push", saved, "me/pairs")
    assert not [name for name in hub.repos[DATA].files if "-of-" in name]


def test_a_second_push_leaves_nothing_stale_and_spares_others_files(user, hub, saved, splits, tmp_path):
    user.runs("push", saved, "me/pairs", "--licence", "MIT")
    loaded(user, "me/pairs")
    repo = hub.repos[DATA]
    repo.commit(repo.files | {"LICENSE": b"added on the Hub"})
    sagkit.save_data(splits(train=[("q", "None")]), tmp_path / "second")
    assert "removed  test.parquet" in user.runs("push", "second", "me/pairs").stdout
    assert sorted(repo.files) == [".gitattributes", "LICENSE", "README.md", "sagkit.json", "train.parquet"]
    assert loaded(user, "me/pairs") == rows_of(tmp_path / "second")
    assert metadata_of(repo.card)["license"] == "mit"


@pytest.mark.parametrize(
    ("old", "new"),
    [pytest.param("# pairs\n", "# pairs\n\nMine.\n", marks=pytest.mark.slow), ("- sagkit\n", "- sagkit\n- mine\n")],
)
def test_an_edited_card_is_replaced_only_on_request(user, hub, saved, splits, tmp_path, old, new):
    user.runs("push", saved, "me/pairs")
    repo = hub.repos[DATA]
    edit_card(repo, old, new)
    sagkit.save_data(splits(train=[("q", "a")]), tmp_path / "second")
    head = repo.head
    assert "--keep-card" in user.fails("push", "second", "me/pairs")
    assert repo.head == head
    user.runs("push", "second", "me/pairs", "--keep-card")
    assert new in repo.card
    assert list(loaded(user, "me/pairs")) == ["train"]
    assert "edited" in user.fails("push", "second", "me/pairs")
    user.runs("push", "second", "me/pairs", "--overwrite")
    assert new not in repo.card


def test_a_card_that_release_0_1_pushed_counts_as_unedited(user, hub, saved):
    repo = hub.add(*DATA, {"README.md": Path(__file__).with_name("card-0.1.md").read_bytes()})
    user.runs("push", saved, "me/pairs")
    assert "# pairs" in repo.card


def test_a_card_edited_during_the_push_survives(user, hub, saved):
    user.runs("push", saved, "me/pairs")
    hub.faults["/commit/"] = [lambda: edit_card(hub.repos[DATA], "# pairs", "# Mine")]
    assert "edited" in user.fails("push", saved, "me/pairs", "--licence", "mit")
    assert "# Mine" in hub.repos[DATA].card


def test_a_taken_name_is_refused_but_a_new_empty_repository_is_used(user, hub, saved):
    repo = hub.add(*DATA, {"data/train-0.csv": b"a\n1\n"})
    assert "is taken" in user.fails("push", saved, "me/pairs")
    user.runs("push", saved, "me/pairs", "--overwrite")
    assert "data/train-0.csv" not in repo.files
    empty = hub.add("dataset", "me/empty", {"README.md": b"---\nlicense: apache-2.0\n---\n"})
    user.runs("push", saved, "me/empty")
    assert metadata_of(empty.card)["license"] == "apache-2.0"


def test_nothing_is_public_without_the_flag(user, hub, saved):
    user.runs("push", saved, "me/pairs")
    assert "earlier commits" in user.runs("push", saved, "me/pairs", "--public").stderr
    assert not hub.repos[DATA].private
    assert "exists and is public" in user.fails("push", saved, "me/pairs", "--overwrite")


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ("", "no Hub token"),
        ("hf_wrong", "does not accept"),
        (READER, "only read"),
        (NARROW, "only read"),
        (STRANGER, "other/pairs"),
    ],
)
def test_a_token_is_checked_before_the_work(user, hub, pairs, tmp_path, token, message):
    user.token(token)
    for command in (["augment", pairs, "--mode", "rag"], ["train", "rag", "--data", pairs, "--model", "scratch"]):
        error = user.fails(*command, "-o", "out", "--push", "me/pairs")
        assert message in error
        assert not token or token not in error
    assert not (tmp_path / "out").exists()
    assert not hub.repos


@pytest.mark.parametrize(
    ("request_part", "fault"),
    [
        ("whoami", (429, {}, {"Retry-After": "1"})),
        pytest.param("repos/create", "lose the answer", marks=pytest.mark.slow),
        pytest.param("validate-yaml", (502, b"<html>Bad gateway</html>", {}), marks=pytest.mark.slow),
        pytest.param("PUT /lfs/", "drop", marks=pytest.mark.slow),
        ("PUT /lfs/", DENIED),
        pytest.param("/commit/", (503, {}, {}), marks=pytest.mark.slow),
        ("/commit/", "lose the answer"),
    ],
)
def test_a_passing_fault_is_retried_and_gives_one_commit(user, hub, saved, request_part, fault):
    hub.faults[request_part] = [fault]
    user.runs("push", saved, "me/pairs")
    assert not hub.faults[request_part]
    assert len(hub.repos[DATA].commits) == 2
    assert hub.repos[DATA].files["train.parquet"] == (saved / "train.parquet").read_bytes()


def test_a_lasting_fault_leaves_the_result_whole_and_says_how_to_push_it(user, hub, pairs, tmp_path):
    hub.faults["/commit/"] = [(429, {}, {"RateLimit": '"api";r=0;t=3600'})]
    error = user.fails("augment", pairs, "--mode", "rag", "-o", "out", "--push", "me/pairs", "--public")
    assert "rate limit lasts 60 more minutes" in error
    assert "draft" in rows_of(tmp_path / "out")["train"]
    user.runs(*error.rpartition("To push it: sagkit ")[2].split())
    assert not hub.repos[DATA].private


@pytest.mark.slow
def test_a_403_from_storage_blames_neither_the_name_nor_the_token(user, hub, saved):
    user.python("import sagkit.cards.remote as remote; remote.usual, remote._RETRIES = remote._RETRIES, 1")
    hub.faults["PUT /lfs/"] = [DENIED] * 99
    errors = [user.fails("push", saved, "me/pairs")]
    user.python("import sagkit.cards.remote as remote; remote._RETRIES = remote.usual")
    hub.faults.clear()
    user.runs("push", saved, "me/pairs")
    hub.add("model", "me/run", {"sagkit.json": b"{}", "config.json": b"{}"})
    hub.faults |= {"GET /datasets/me/pairs/resolve/": [DENIED] * 99, "GET /me/run/resolve/": [DENIED] * 99}
    errors += [user.fails("data", "show", "me/pairs"), user.fails("generate", "me/run", "add")]
    errors.append(user.fails("train", "seq2seq", "--data", saved, "--model", "me/run"))
    for error in (error.splitlines()[-1] for error in errors):
        assert "file storage at 127.0.0.1" in error and not re.search("token|name|login|Hub id", error)


@pytest.mark.parametrize("in_header", [True, False])
def test_a_full_account_is_not_reported_as_a_wrong_token(user, hub, saved, in_header):
    said = "Private repository storage limit reached"
    hub.faults["objects/batch"] = [(403, {"error": said}, {"X-Error-Message": said} if in_header else {})]
    error = user.fails("push", saved, "me/pairs")
    assert said in error and "token" not in error
    hub.faults["objects/batch"] = [(403, {}, {"X-Error-Message": "You have read access to me/storage only"})]
    assert "token may not write" in user.fails("push", saved, "me/pairs")


def test_a_licence_that_the_hub_does_not_list_has_a_name_until_it_is_replaced(user, hub, saved):
    def pushed(*flags):
        user.runs("push", saved, "me/pairs", *flags)
        return {key: value for key, value in metadata_of(hub.repos[DATA].card).items() if key.startswith("license")}

    named = {"license": "other", "license_name": "acme-internal-v1.2"}
    assert pushed("--licence", "ACME Internal (v1.2).") == pushed() == named
    edit_card(hub.repos[DATA], "license: other", "license: other\nlicense_link: LICENSE")
    assert pushed("--keep-card") == named | {"license_link": "LICENSE"}
    assert pushed("--keep-card", "--licence", "MIT") == {"license": "mit"}
    assert pushed("--overwrite", "--licence", "社内") == {"license": "other", "license_name": "custom"}


@pytest.mark.slow
def test_a_connection_that_keeps_dropping_is_given_up(user, hub, saved):
    hub.faults["/commit/"] = ["drop"] * 9
    assert "failed 5 times" in user.fails("push", saved, "me/pairs")
    assert list(hub.repos[DATA].files) == [".gitattributes"]


def test_a_dry_run_needs_no_token_or_network_and_shows_the_real_card(user, hub, saved):
    user.token("")
    shown = user.runs("push", saved, "me/pairs", "--dry-run").stdout
    assert not hub.requests
    assert "private" in shown.splitlines()[0]
    assert "train.parquet" in shown
    user.token(STRANGER)
    user.runs("push", saved, "pairs")
    assert hub.repos["dataset", "other/pairs"].card.split("<!--")[0].replace("other/", "me/") in shown


def test_crawled_code_goes_public_only_with_rights_and_a_licence(user, hub, splits, tmp_path):
    crawled = with_record(splits(train=[("a", "b")]), {"origin": "atcoder", "read": {"hub": False, "from": None}})
    save_several({"cpp-python": crawled, "java-python": crawled}, tmp_path / "crawl")
    for flags in ([], ["--licence", "mit"], ["--rights", "ours"], ["--licence", "mit", "--rights", " "]):
        assert "--rights" in user.fails("push", "crawl", "me/pairs", "--public", *flags)
    assert not hub.repos
    user.runs("push", "crawl", "me/pairs")
    assert loaded(user, "me/pairs", "java-python")["train"]["target"] == ["b"]

    # The mark survives a trip through the Hub, and the repository's history is guarded too.
    error = user.fails("augment", "me/pairs:java-python", "--mode=dedup", "-o", "out", "--push=me/copy", "--public")
    assert "--rights" in error
    sagkit.save_data(splits(train=[("q", "a")]), tmp_path / "own")
    user.runs("push", "own", "me/pairs")
    assert "java-python/train.parquet" not in hub.repos[DATA].files
    assert "Earlier commits" in user.fails("push", "own", "me/pairs", "--public")

    user.runs("push", "crawl", "me/open", "--public", "--licence", "By leave", "--rights", "Each author agreed.")
    card = hub.repos["dataset", "me/open"].card
    assert "Each author agreed." in card
    assert metadata_of(card)["license"] == "other"


@pytest.mark.parametrize(
    ("name", "flags", "refusal"),
    [
        ("cpp-python", [], "no leave to republish"),
        ("cpp-python", ["--licence=mit", "--rights=We wrote it."], None),
        ("odex", ["--licence=mit"], "CC-BY-SA-4.0 data under another licence"),
        ("odex", ["--licence=cc-by-sa-4.0"], None),
        ("odex", [], None),
        ("mbpp", ["--licence=mit"], None),
    ],
)
def test_rows_go_public_only_as_their_source_allows(cli, splits, tmp_path, name, flags, refusal):
    sagkit.save_data(with_record(splits(train=[("a", "b")]), catalogue()[name]["record"]), tmp_path / "rows")
    ended = cli("push", "rows", "me/rows", "--dry-run", "--public", *flags)
    assert bool(ended.returncode) == bool(refusal) and (refusal or "Next: sagkit data show me/rows") in ended.stderr
    assert cli("push", "rows", "me/rows", "--dry-run", *flags).returncode == 0


def test_crawled_rows_are_known_without_their_record(cli, tmp_path):
    row = {"source": "a", "target": "b", "source_origin": "https://atcoder.jp/contests/abc150/submissions/1"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    cli("data", "get", "rows.jsonl", "-o", "copy")
    assert "--rights" in cli("push", "copy", "me/x", "--public", "--dry-run").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["push", "nowhere", "me/x"], "not a dataset folder or a run"),
        (["push", "saved", "https://example.invalid/me/x"], "not a Hub id"),
        (["push", "saved", "me/x", "--include-memory"], "are for a run"),
        (["push", "saved", "me/x", "--keep-card", "--overwrite"], "Choose one"),
        (["augment", "saved", "--mode", "dedup", "-o", "out", "--public"], "--public goes with --push"),
    ],
)
def test_mistakes_are_named_before_any_request(user, hub, saved, arguments, message):
    assert message in user.fails(*arguments)
    assert not hub.requests
