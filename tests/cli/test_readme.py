"""The README's commands need only what a clone has or can download, and the manual's links all lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from sagkit.cli.app import app
from sagkit.data.catalogue.entries import catalogue
from sagkit.trainers.setup.recipe import read_recipe

ROOT = Path(__file__).parents[2]
SAGKIT = typer.main.get_command(app)
COMMANDS = SAGKIT.commands
READ = ("data", "run", "runs", "folder", "paths", "from_folder", "codenet", "condefects", "predictions")
DOWNLOADED = {"demo", *(name for name, entry in catalogue().items() if "manual" not in entry)}
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def parsed(line):
    command, words = SAGKIT, shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context(line, words).params


def unobtainable(text):
    """What the commands of `text` read that is not downloaded, in a clone, or written by an earlier one."""
    written, lacking = set(), []
    for line in re.findall(
        rf"(?:^|`)(sagkit (?:{'|'.join(COMMANDS)}) [^`\n]*)", text.replace("\\\n", " "), re.MULTILINE
    ):
        given = parsed(line)
        read = [value for name, value in given.items() if name in READ and value]
        read += [model] if (model := given.get("model") or "").startswith("runs/") else []
        read += [read_recipe(given["recipe"]).data] if given.get("recipe") and not given["data"] else []
        names = [str(name) for value in read for name in (value if isinstance(value, list | tuple) else [value])]
        lacking += [name for name in names if name not in written | DOWNLOADED and not is_in_a_clone(name)]
        lacking += ["AtCoder's consent"] * bool(given.get("permission"))
        written.add(str(given.get("output")))
    return lacking, written


def is_in_a_clone(name):
    return name.startswith("examples/") and (ROOT / name).exists()


def test_every_command_reads_what_a_user_can_get():
    lacking, written = unobtainable((ROOT / "README.md").read_text())
    assert lacking == [] and {"atcoder", "runs/isagwr", "translated"} <= written


@pytest.mark.parametrize(
    ("command", "lacking"),
    [
        ("sagkit data audit pairs.csv", ["pairs.csv"]),
        ("With `sagkit train isagwr --recipe paper-aixbench-l`, it", ["aixbench-l"]),
        ("sagkit translate runs/a src -o b", ["runs/a", "src"]),
        ("sagkit push runs/a me/a", ["runs/a"]),
        ("sagkit report runs/a -o a.html", ["runs/a"]),
        ("sagkit augment conala --mode sag --model runs/a -o b", ["runs/a"]),
        ("sagkit crawl atcoder --codenet big.tar.gz -o b", ["big.tar.gz"]),
    ],
)
def test_a_command_that_needs_more_is_caught(command, lacking):
    assert sorted(unobtainable(command)[0]) == lacking


def test_its_examples_have_the_columns_that_it_names(cli, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for line in re.findall(r"^sagkit (data .*)", (ROOT / "README.md").read_text(), re.MULTILINE):
        assert cli(*shlex.split(line)).returncode == 0
    assert (tmp_path / "splits/test.parquet").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_commands_use_only_flags_that_exist(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", " "), re.DOTALL):
        for line in re.findall(r"^sagkit [^>\n]*", block, re.MULTILINE):
            parsed(line)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The ids that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def broken_links(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def test_every_relative_link_and_anchor_resolves():
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []


def test_a_missing_page_or_heading_is_caught(tmp_path):
    (tmp_path / "other.md").write_text("# C++ to `Python`\n```sh\n# comment\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# Top\n[a](#top) [b](other.md#c-to-python) [c](https://a.org) [d](gone.md) [e](#end) [f](other.md#comment)"
    )
    assert broken_links(page) == ["gone.md", "#end", "other.md#comment"]


def test_the_readme_links_to_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= set(links(ROOT / "README.md"))
