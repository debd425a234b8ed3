import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def shape(line):
    """Figures differ between processors."""
    return re.sub(r"\d[\d,.]*|\s+|bf16|fp32|cpu|\[\d+:\d+\]", "", line)


@pytest.mark.slow
def test_the_tutorials_commands_run_and_print_what_it_shows(user, hub, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"```sh\n(.*?)```(?:\n```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    answers = []
    for commands, shown in blocks:
        for command in commands.splitlines():
            result = user.runs(*shlex.split(command)[1:])
            answers += [result.stdout] if command.endswith('prices"') else []
        if shown and "generate" not in commands:
            assert shape(shown.splitlines()[0])[:20] in shape(result.stdout + result.stderr), commands
    assert len(blocks) > 8 and len(hub.repos) == 1
    assert answers[0] == answers[1] and "sorted" in answers[0]
