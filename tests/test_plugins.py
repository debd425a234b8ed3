"""The example plugin, installed by pip and found through its entry points."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sagkit import SagkitError
from sagkit.cards import report
from sagkit.trainers import train


def test_an_installed_plugins_transform_and_trainer_are_found_by_name(cli, few_pairs, brief, tmp_path, monkeypatch):
    project = shutil.copytree(Path(__file__).parents[1] / "examples/plugin", tmp_path / "project")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", "site", project], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")

    (tmp_path / "rows.csv").write_text("source,target\nshort,x\nlong,x + y\n")
    (tmp_path / "steps.toml").write_text('[[steps]]\nmode = "shorter"\nlimit = 3\n')
    [step] = json.loads(cli("augment", "rows.csv", "--pipeline", "steps.toml", "-o", "out", "--json").stdout)["steps"]
    assert step == {"name": "shorter", "settings": {"limit": 3}, "dropped": {"too_long": 1}, "rows": {"train": 1}}
    run = train("second-hit", few_pairs, settings=brief | {"harder.rank": 3}, output="run")
    assert [line["epoch"] for line in run.history if line["stage"] == "generator"] == [1, 2, 3]

    assert run.manifest["settings"]["harder"] == {"rank": 3}
    assert "harder.rank" in report(run.path, "page.html").read_text()
    for settings, output, message in [
        ({"harder.rank": 0}, "new", "harder.rank cannot be 0"),
        ({"harder.rnak": 1}, "new", "Did you mean harder.rank"),
        ({"harder.rank": 4}, "run", "harder.rank was 3 and is now 4"),
    ]:
        with pytest.raises(SagkitError, match=message):
            train("second-hit", few_pairs, settings=brief | settings, output=output, resume=True)
    # So that one recipe or experiment serves both.
    other = train("rag", few_pairs, settings=brief | {"harder.rank": 3, "generator.epochs": 1}, output="rag")
    assert "harder" not in other.manifest["settings"]
