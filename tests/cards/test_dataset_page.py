"""The page that `sagkit report` writes about a dataset. The expected counts are worked out from the `drafted` rows."""

import json
import re
from pathlib import Path

import datasets
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import sagkit
from sagkit.cards import browsing, diversity, push, report
from sagkit.cards.bars import percent
from sagkit.data.schema.rows import rows_of

FORMATS = Path(__file__).parents[1] / "formats"
AWKWARD = '\n</pre></style><script>alert("x")</script><img src=x> " onclick="a {{ 1 }} &amp;'
SHOWN = "[...document.querySelectorAll('summary b')].filter(name => name.offsetHeight).map(name => name.innerText)"


@pytest.fixture
def page_of(tmp_path):
    def page(data, **options):
        return BeautifulSoup(report(data, tmp_path / "page.html", **options).read_text("utf-8"), "html.parser")

    return page


def loaded(rows, **options):
    return sagkit.load_data(datasets.Dataset.from_list(rows), **options)


def charts(page):
    """Each chart's counts by label, as in {"Repeated answers": {"the same text": "1 of 4"}}."""
    return {
        figure.h3.text: {bar.span.text: bar.small.text for bar in figure.find_all("li")}
        for figure in page.find_all("figure")
    }


def test_a_row_that_needs_no_draft_is_not_shown_as_skipped(page_of, needs):
    needs("bwrap")
    row = {"source": "f is 1", "target": "", "draft": "", "tests": ["assert f == 1"]}
    rows = [row | {"draft": "f = 1"}, row | {"source": "f is one"}, row | {"source": "f = 1", "target": "f = 1"}]
    found = charts(page_of(sagkit.Verify()(loaded(rows, language="python"))))
    assert found["Why sources were skipped"] == {"the row has no draft": "1 of 1"}


def test_the_figures_count_the_rows_that_were_dropped(drafted, page_of):
    page = page_of(drafted / "accepted")
    found = charts(page)
    assert found["From sources to kept rows"] == {
        "sources": "6 of 6",
        "have a draft": "5 of 6",
        "have a passing draft": "3 of 6",
        "after accept": "3 of 6",
    }
    assert found["Pass rate by source length"] == {"1 to 100 characters": "3 of 4", "101 to 200 characters": "0 of 1"}
    assert found["The commonest failures"] == dict.fromkeys(
        ("gives a wrong result", "raises NameError", "does not compile or load"), "1 of 3"
    )
    assert list(found["Why drafts were unverified"].values()) == ["1 of 1"]
    assert found["Why sources were skipped"] == {"the row has no draft": "1 of 1"}
    assert found["Who wrote the answers"] == {"coder-1b": "2 of 3", "came with the data": "1 of 3"}
    assert found["How the answers were checked"] == {"passed against tests": "2 of 3", "not checked": "1 of 3"}
    assert found["Answers for each source"] == {"1 answer": "1 of 3", "2 answers": "2 of 3"}
    assert found["The rows' licences"] == {"MIT": "2 of 3", "none known": "1 of 3"}
    assert "Of 9 drafts, 5 passed (55.6%), 3 failed and 1 could not be verified" in page.text
    assert "the first draft passed for 2 (40.0%)" in page.text and "Weakest: 1 test." in page.text
    assert [bar["style"] for bar in page.figure.select("i i")] == [f"width: {n}%" for n in (100.0, 83.3, 50.0, 50.0)]
    assert not page.find_all(["link", "img", "iframe", "a"]) and str(drafted) not in str(page)


@pytest.mark.parametrize("name", ["verified", "accepted"])
def test_the_card_has_the_pages_figures(drafted, page_of, name):
    text = push(drafted / name, "me/x", dry_run=True)["card"]
    card = BeautifulSoup(MarkdownIt().enable("table").render(text), "html.parser")
    titles = {strong.text.rstrip("."): strong for strong in card.find_all("strong")}
    on_page = charts(page_of(drafted / name))
    assert len(on_page) > 8
    for title, bars in on_page.items():
        rows = [[cell.text for cell in row("td")] for row in titles[title].find_next("tbody")("tr")]
        labels = ["file 1", "file 2"][: len(bars)] if title == "The largest files" else list(bars)
        assert [row[:2] for row in rows] == [list(pair) for pair in zip(labels, bars.values(), strict=True)]


@pytest.mark.parametrize("width", [pytest.param(1280, marks=pytest.mark.slow), 380])
def test_a_reader_finds_a_counterexample(drafted, browser, tmp_path, width):
    page = browser(report(drafted / "verified", tmp_path / "page.html"), width)

    def shown(menu, choice):
        page(f"menu = document.querySelector('[aria-label=\"Filter by {menu}\"]')")
        page(f"[...menu.options].find(option => option.text.startsWith('{choice}')).selected = true")
        page("menu.dispatchEvent(new Event('input', {bubbles: true}))")
        return page(SHOWN)

    assert len(page(SHOWN)) == 6
    assert shown("outcome", "unverified") == ["untested#1", "blank#1"]
    assert shown("outcome", "failing draft (2)") == ["double", "long"]
    assert shown("failure", "compile error") == ["long"]
    assert shown("outcome", "passed") == []
    assert shown("failure", "any") == ["double", "negate#1", "given#1"]
    page("document.querySelector('[type=search]').focus(); document.execCommand('insertText', false, 'F(3) ==')")
    assert page(SHOWN) == ["double"] and page("document.querySelector('output').value") == "1 shown"
    assert "f(3) == 6" not in page("document.body.innerText")
    page("document.querySelector('.rows summary').click()")
    assert "f(3) == 6" in page("document.querySelector('.counterexample').innerText")
    page("document.querySelectorAll('details').forEach(item => { item.open = true; item.hidden = false })")
    assert page("document.documentElement.scrollWidth <= innerWidth")


def test_an_accepted_row_shows_each_program_once_with_its_mistake_marked(drafted, page_of):
    panes = page_of(drafted / "accepted").select_one(".rows details").select(".sides > div")[1:]
    assert [(pane.small.text, pane.pre.text.split("return ")[1], pane.span.text) for pane in panes] == [
        ("Answer by coder-1b", "x * 2", "passed"),
        ("Reference by coder-1b", "x + x", "passed"),
        ("Draft by coder-1b", "x + 1", "failed"),
    ]
    assert [mark.text for pane in panes for mark in pane("mark")] == ["+ 1"]


def test_a_file_with_no_record_gets_its_rates_from_its_columns(drafted, page_of, tmp_path):
    for name in ("verified", "accepted"):
        rows = rows_of(sagkit.load_data(drafted / name)["train"])
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    plain, recorded = charts(page_of(tmp_path / "verified.jsonl")), charts(page_of(drafted / "verified"))
    assert "From sources to kept rows" not in plain
    assert all(plain[title] == recorded[title] for title in ("Pass rate by source length", "The commonest failures"))
    accepted = page_of(tmp_path / "accepted.jsonl")
    assert "2 of the 3 answers are model-written" in accepted.text
    assert "Pass rate by source length" not in charts(accepted)


def test_a_datasets_own_failing_answers_are_counted_and_listed(page_of):
    tests = ["assert f(1) == 2"]
    right, wrong = "def f(x): return x + 1", "def f(x): return x"
    rows = [
        {"source": f"ask {n}", "references": own, "tests": tests} for n, own in enumerate([[right, wrong], [wrong]])
    ]
    page = page_of(sagkit.Verify()(loaded(rows, language="python")))
    assert "50.0% of 2 train checked answers pass" in page.select_one(".lead").text
    assert [warning.text for warning in page.select(".warning")] == [
        "1 of the 2 answers failed when checked.",
        "1 further reference failed when checked.",
    ]
    assert [badge.text for badge in page.select("summary .badge")] == ["passed", "failed"]
    assert {"failing answer (1)", "failing reference (1)"} < {option.text for option in page("option")}
    assert "model-written" not in page.text


def test_sources_alone_have_a_page(page_of):
    page = page_of(loaded([{"source": f"ask {n % 2}", "target": ""} for n in range(3)]))
    assert "3 of the 3 rows have no answer" in page.text and "Nothing here has been checked" in page.text
    assert list(charts(page)) == ["Repeated sources", "The largest groups"]
    assert [badge.text for badge in page.select(".badge")] == ["no answer"] * 3


def test_each_kind_of_repeat_is_counted(page_of, monkeypatch):
    long = "def g(a):\n    return [" + ", ".join(map(str, range(40)))
    codes = ["def f(a):\n    return a + 1"] * 2 + [
        "def f(b):\n    # Add.\n    return b+1",
        "def f(a):\n    return a - 1",
    ]
    codes += [f"{long}]", f"{long}, 99]", ""]
    data = loaded([{"source": f"ask {n}", "target": code} for n, code in enumerate(codes)], language="python")
    assert list(charts(page_of(data))["Repeated answers"].values()) == ["1 of 6", "2 of 6", "3 of 6"]
    monkeypatch.setattr(diversity, "_SAMPLE", 4)
    page = page_of(data)
    assert re.fullmatch(r"1 of 6,\d of 4,\d of 4", ",".join(charts(page)["Repeated answers"].values()))
    assert "a random sample of 4 (seed 0)" in page.text and str(page) == str(page_of(data))


def test_a_capped_list_has_every_kind_of_failure(page_of, monkeypatch):
    monkeypatch.setattr(browsing, "_MAX_SOURCES", 10)
    failures = ["wrong_answer"] * 298 + ["timeout", "edge_case"]
    rows = [
        {"source": f"ask {n}", "target": "", "draft": "x", "draft_verdict": "failed", "draft_failure": failure}
        for n, failure in enumerate(failures)
    ]
    page = page_of(loaded(rows))
    assert len(page.select(".rows details")) == 10 and "Only 10 of the 300 sources are listed" in page.text
    kinds = [option.text for option in page.select("[aria-label$=failure] option")[1:]]
    assert kinds == ["wrong answer (8 of 298)", "timeout (1 of 1)", "edge case (1 of 1)"]
    monkeypatch.setattr(browsing, "_MAX_PAGE_CHARACTERS", 1)
    assert len(page_of(loaded(rows)).select(".rows details")) == 1


def test_a_source_with_many_drafts_shows_its_rare_failure(page_of):
    failures = ["wrong_answer"] * 19 + ["timeout"]
    rows = [
        {
            "id": f"a#{n}",
            "source": "a",
            "target": "",
            "draft": f"x = {n}",
            "draft_verdict": "failed",
            "draft_failure": own,
        }
        for n, own in enumerate(failures)
    ]
    [entry] = page_of(loaded(rows)).select(".rows details")
    assert "x = 19" in entry.text and "12 more are not shown" in entry.text


def test_a_users_text_stays_text_and_can_be_left_out(page_of):
    texts = ("source", "target", "draft", "path", "licence", "target_model", "target_verdict", "draft_model")
    texts += ("draft_check", "draft_failure", "draft_reason", "draft_counterexample")
    data = loaded([dict.fromkeys(texts, AWKWARD) | {"id": f"<b>{n}", "draft_verdict": "failed"} for n in range(2)])
    page = page_of(data)
    assert not page.select("img, [onclick], b b") and len(page("script")) == 1
    assert [pre.text for pre in page.select_one(".rows details")("pre")] == ["\n" + AWKWARD] * 4
    private = loaded([{"source": "needle", "target": "needle", "path": "needle.py"}] * 2)
    assert "needle.py" in page_of(private).text and "needle" not in str(page_of(private, examples=0))


def test_the_command_takes_what_other_commands_take(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("ask,code\nadd,a + b\n")
    given = {
        "dataset-1": [FORMATS / "dataset-1"],
        "demo": ["demo"],
        "rows.csv": ["rows.csv", "--source-column=ask", "--target-column=code", "--language=python"],
    }
    for name, arguments in given.items():
        assert cli("report", *arguments, "-o", "page.html").returncode == 0
        page = BeautifulSoup((tmp_path / "page.html").read_text(), "html.parser")
        assert page.h1.text == name and "Repeated answers" in charts(page)
    for arguments, message in (
        (["nothing"], "no file or folder nothing"),
        (["demo", "--predictions", "rows.csv"], "goes with a run"),
        (["demo", "demo", "--language=python"], "a single dataset"),
    ):
        assert message in cli("report", *arguments, "-o", "page.html").stderr


def test_a_hub_id_may_name_a_dataset(user, drafted, tmp_path):
    user.runs("push", drafted / "accepted", "me/pairs")
    user.runs("report", "me/pairs", "-o", "page.html")
    found = charts(BeautifulSoup((tmp_path / "page.html").read_text(), "html.parser"))
    assert found["From sources to kept rows"]["after accept"] == "3 of 6"
    message = user.fails("report", "me/nothing", "-o", "page.html")
    assert "As a run" in message and "As a dataset" in message


@pytest.mark.parametrize(
    ("part", "whole", "shown"),
    [(0, 0, "n/a"), (0, 5, "0%"), (1, 5000, "under 0.1%"), (1, 3, "33.3%"), (4999, 5000, "over 99.9%"), (5, 5, "100%")],
)
def test_a_share_is_never_rounded_to_none_or_all(part, whole, shown):
    assert percent(part, whole) == shown


def test_a_row_with_no_answer_says_why(page_of):
    rows = [
        {"source": "a", "target": "", "target_reason": AWKWARD},
        {"source": "b", "target": "", "target_reason": None},
    ]
    explained, plain = page_of(loaded(rows)).select(".rows details")
    assert explained.p.text == f"no answer {AWKWARD}" and plain.p is None
