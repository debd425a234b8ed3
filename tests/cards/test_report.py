import json
import shutil
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from sagkit import SagkitError
from sagkit.cards import report

OLD_RUN = Path(__file__).parents[1] / "formats" / "run-1"
SPREAD = "The spread of draft quality"
AWKWARD = '\n</pre></style><script>alert("x")</script> `a` --- {{ 1 }} &amp;'


def page_of(runs, folder, **options):
    return BeautifulSoup(report(runs, folder / "page.html", **options).read_text("utf-8"), "html.parser")


def page_with(rows, folder, count):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = shutil.copytree(OLD_RUN, folder / "run")
    (run / "history.jsonl").write_text("")  # Its charts would take most of the time.
    return page_of(run, folder, predictions=folder / "rows.jsonl", examples=count)


def test_a_page_says_that_given_predictions_are_not_those_that_it_scores(tmp_path):
    assert "those of rows.jsonl" in page_with([row(["f(x)"], "f(x)")], tmp_path, 1).text


def row(outputs, reference, spans=()):
    rounds = [
        {"draft": draft, "output": output, "mask_spans": list(spans) if number else []}
        for number, (draft, output) in enumerate(zip(["g(z)", *outputs], outputs, strict=False))
    ]
    return {
        "id": "1",
        "source": "s",
        "references": [reference],
        "prediction": outputs[-1],
        "round": 1,
        "rounds": rounds,
    }


def test_the_page_charts_what_the_run_recorded_and_fetches_nothing(trained, tmp_path):
    page = page_of(trained.path, tmp_path)
    figures = {figure.h3.text: figure for figure in page.find_all("figure") if figure.svg}
    history = {
        stage: [line for line in trained.history if line["stage"] == stage][-1]
        for stage in ("generator", "reviewer", "retrieval")
    }
    expected = {
        "BLEU by round": f"1: {trained.manifest['scores']['test']['rounds'][1]['bleu']:.2f}",
        "Exact match by round": f"0: {trained.manifest['scores']['test']['rounds'][0]['exact_match']:.2f}",
        "Drafts of validation rows": f"retrieval{history['retrieval']['validation_bleu']:.2f}",
        "Drafts of train rows": f"12: {history['generator']['train_bleu']:.2f}",
        "The generator's loss": f"{history['generator']['step']}: {history['generator']['loss']:.3f}",
        "The reviewer's loss": f"{history['reviewer']['step']}: {history['reviewer']['loss']:.3f}",
    }
    # The generator has learned its training rows, and retrieval never returns a row's own answer.
    snapshot, retrieval = (list(line.stripped_strings)[-1] for line in figures.pop(SPREAD).find_all("tr")[1:])
    assert float(snapshot.removeprefix("95: ")) >= history["generator"]["train_exact_match"] - 0.01 > 50
    assert float(retrieval.removeprefix("95: ")) < 50
    assert set(figures) - {"The reviewer by threshold"} == set(expected)
    for title, text in expected.items():
        assert text in figures[title].table.text
    assert not page.find_all(["link", "img", "iframe", "a"]) and not page.find_all("script", src=True)
    assert len(page.find_all("article")) == 9
    assert str(trained.path.parent) not in str(page)


def test_the_reviewers_chart_leaves_out_what_is_undefined(tmp_path):
    run = shutil.copytree(OLD_RUN, tmp_path / "run")
    figures = [{"threshold": 0.1, "precision": None, "recall": 0}, {"threshold": 0.5, "precision": 80, "recall": 60}]
    (run / "history.jsonl").write_text(json.dumps({"stage": "selection", "threshold": 0.5, "reviewer": figures}))
    [chart] = [figure for figure in page_of(run, tmp_path).find_all("figure") if "threshold" in figure.h3.text]
    assert list(chart.table.stripped_strings)[1:] == ["precision", "0.5: 80.00", "recall", "0.1: 0.00", "0.5: 60.00"]


def test_an_example_shows_the_mask_and_the_change(tmp_path):
    page = page_with([row(["f(a, c)", "f(a, b)"], "f(a, b)", [(5, 6)])], tmp_path, 1)
    panes = page.article.select(".sides")[1].find_all("div")
    assert [(pane.small.text, pane.pre.decode_contents().strip()) for pane in panes] == [
        ("Draft", 'f(a, <mark class="doubted">c</mark>)'),
        ("Masked", 'f(a, <mark class="mask">&lt;mask&gt;</mark>)'),
        ("Rewrite", 'f(a, <mark class="added">b</mark>)'),
    ]


def test_examples_include_the_failures(tmp_path):
    page = page_with([row(["x", "y"], "y")] * 5 + [row(["x", "x"], "y"), row(["y", "x"], "y")], tmp_path, 3)
    assert "5 row(s) came closer to a reference, 1 went further, and 1 stayed as close" in page.text
    assert [badge.text for badge in page.select("article .badge")] == ["1: closer", "1: further", "1: as close"]


def test_code_and_names_stay_text(tmp_path):
    run = shutil.copytree(OLD_RUN, tmp_path / "_$x^$ <img src=x>")
    awkward = row([AWKWARD, AWKWARD + "!"], AWKWARD, [(1, 7)]) | {"source": AWKWARD, "id": "<b>"}
    (run / "predictions" / "test.jsonl").write_text(json.dumps(awkward))
    page = page_of([run, OLD_RUN], tmp_path)
    assert not page.find_all("img") and len(page.find_all("script")) == 1
    assert page.h1.text == f"{run.name}, run-1"
    # A browser drops the first line break after <pre>, so the page adds one.
    assert [pre.text for pre in page.article.find_all("pre")].count("\n" + AWKWARD) == 4


def test_runs_of_one_name_are_told_apart_and_unlike_scores_are_marked(trained, tmp_path):
    other = shutil.copytree(OLD_RUN, tmp_path / "old" / "run")
    page = page_of([trained.path, other], tmp_path, examples=0)
    assert page.h1.text == f"{trained.path.parent.name}/run, old/run"
    assert "do not compare" in page.text
    assert not page.find_all("article")


def test_only_an_earlier_report_is_replaced(cli, tmp_path):
    for _ in range(2):
        assert cli("report", OLD_RUN, "-o", "page.html").returncode == 0
    (tmp_path / "mine.html").write_text("mine")
    assert "other work" in cli("report", OLD_RUN, "-o", "mine.html").stderr
    assert (tmp_path / "mine.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("runs", "message"),
    [([OLD_RUN] * 2, "twice"), ([OLD_RUN] * 9, "1 to 8"), ([OLD_RUN, OLD_RUN / "data"], "holds a dataset")],
)
def test_mistakes_are_named(runs, message, tmp_path):
    with pytest.raises(SagkitError, match=message):
        report(runs, tmp_path / "page.html")
