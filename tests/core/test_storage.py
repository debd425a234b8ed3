import pytest

from sagkit import SagkitError
from sagkit.core.storage import new_file, new_folder


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), new_file(tmp_path / "file") as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize("name", [".", "new"])
def test_a_failed_folder_leaves_nothing(tmp_path, name):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / name) as partial:
        (partial / "file").write_text("x")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [(".", "other work"), ("notes", "other work"), ("notes/a", "writable")])
def test_other_work_is_never_overwritten(tmp_path, name, message):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SagkitError, match=message), new_folder(tmp_path / name):
        pass
    assert (tmp_path / "notes").read_text() == "mine"
