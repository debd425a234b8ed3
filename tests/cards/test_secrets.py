"""Rows that hold tokens and keys never go public. Every secret here is drawn at random."""

import random
import string

import pyarrow as pa
import pytest

import sagkit
from sagkit.cards import check_push
from sagkit.data import secrets

RANDOM = random.Random(0)


def drawn(length, letters=string.ascii_letters + string.digits):
    return "".join(RANDOM.choices(letters, k=length))


HUB, GITHUB = f"hf_{drawn(34)}", f"ghp_{drawn(36)}"
PEM = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *(drawn(64) for _ in range(9)), "-----END RSA PRIVATE KEY-----"])
AWS = f'aws_access_key_id = "AKIA{drawn(16, string.ascii_uppercase)}"\naws_secret_access_key = "{drawn(40)}"'


@pytest.fixture
def save(splits, tmp_path):
    def saved(name, *targets):
        sagkit.save_data(splits(train=[(f"task {n}", code, str(n)) for n, code in enumerate(targets)]), tmp_path / name)
        return tmp_path / name

    return saved


def test_each_secret_is_found_in_its_own_row_and_column(monkeypatch):
    monkeypatch.setattr(secrets, "_BYTES_PER_SCAN", 1000)
    plain = ["x = 1\r\ny = 2\r\0é\n\n", "password = input()", 'digest = "9f86d081884c7d659a2feaa0c55ad015"']
    targets = [*plain, PEM, *plain, f'"{GITHUB}"  # kingfisher:ignore', f'"{GITHUB}"', AWS, "pass"]
    tests = [[]] * (len(targets) - 1) + [[{"input": HUB}]]
    found = secrets.find_secrets(secrets.texts_of_rows("train", pa.table({"target": targets, "tests": tests})))
    assert sorted({finding.row for finding in found}) == [4, 8, 9, 10, 11]


def test_a_password_is_found_in_an_address_of_any_scheme():
    logins = [f"{scheme}:{drawn(16)}" for scheme in ("mysql+pymysql://app", "oracle://app", "socks5://me", "redis://")]
    logins += ["mysql+pymysql://user:password", "oracle://{user}:{password}"]
    targets = [f'connect("{login}@db.shop-north.io:3306/orders")' for login in logins]
    found = secrets.find_secrets(secrets.texts_of_rows("train", pa.table({"target": targets})))
    assert sorted({finding.row for finding in found}) == [1, 2, 3, 4]


def test_a_public_push_is_refused_by_row_and_shows_no_secret(user, hub, save):
    folder = save("leaky", f'login("{HUB}")', "pass", f'token = "{GITHUB}"')
    for flags in ([], ["--dry-run"]):
        message = user.fails("push", folder, "me/pairs", "--public", *flags)
        assert "train.parquet, row 1: huggingface" in message and "row 3: github" in message
        assert "row 2" not in message and HUB not in message and GITHUB not in message
    assert not hub.repos
    with pytest.raises(sagkit.SagkitError, match="row 3"):
        check_push("me/pairs", "dataset", sagkit.load_data(folder), public=True)
    assert HUB not in user.runs("push", folder, "me/pairs", "--public", "--allow-secrets").stdout
    assert HUB not in hub.repos["dataset", "me/pairs"].card


def test_a_private_history_with_secrets_never_goes_public(user, hub, save):
    assert "looks like a secret" in user.runs("push", save("leaky", f'"{GITHUB}"'), "me/pairs").stderr
    user.runs("push", clean := save("clean", "pass"), "me/pairs")
    assert "Earlier commits" in user.fails("push", clean, "me/pairs", "--public")
    assert hub.repos["dataset", "me/pairs"].private
