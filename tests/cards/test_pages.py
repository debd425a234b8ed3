import json

import pytest
from bs4 import BeautifulSoup

import sagkit
from sagkit.cards import report
from sagkit.core.storage import COMPARISON, write_manifest
from sagkit.trainers import run_experiment

FITS = "document.documentElement.scrollWidth <= innerWidth"
SHOWN = "[...document.querySelectorAll('.rows details')].filter(row => row.offsetHeight).map(row => row.textContent)"


def line(name, first, last, **more):
    rounds = [{"draft": None, "mask_spans": [], "output": code} for code in (first, last)]
    return json.dumps(
        {"id": name, "source": f"<i>{name}</i>", "references": ["x = 1"], "round": 1, "rounds": rounds, **more}
    )


@pytest.mark.parametrize("width", [pytest.param(1280, marks=pytest.mark.slow), 380])
def test_a_reader_finds_the_failures(trained, browser, tmp_path, width):
    lines = [line("kept", "x = 1", "x = 1"), line("fixed", "x = 2", "x = 1"), line("spoilt", "x = 1", "Needle")]
    lines += [line("lost", "y" * 500, "z"), line("tested", "x = 1", "x = 3 - 2", verdict="passed", first_passed=False)]
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    page = browser(report(trained.path, tmp_path / "page.html", predictions=tmp_path / "answers.jsonl"), width)

    def shown():
        return {text.split()[1].rstrip(":") for text in page(SHOWN)}

    scores = trained.manifest["scores"]["test"]
    assert page("document.querySelector('.lead').innerText").startswith(f"{scores['bleu']:.1f} BLEU")
    assert len(shown()) == 5 and page("document.querySelector('.rows i')") is None
    for kind, names in (("mended", {"fixed", "tested"}), ("broken", {"spoilt"}), ("wrong", {"spoilt", "lost"})):
        page(f"document.querySelector('[value={kind}]').click()")
        assert shown() == names
    page("document.querySelector('[type=search]').focus(); document.execCommand('insertText', false, 'needle')")
    assert shown() == {"spoilt"}
    page("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert page(FITS)


def test_the_better_arm_is_further_to_the_right(tmp_path):
    for name, code in (("worse", "x = f(2)"), ("better", "x = f(1)")):
        (tmp_path / name).write_text(f"{code}\n" * 3)
    result = sagkit.compare([tmp_path / "worse", tmp_path / "better"], [tmp_path / "better"])
    write_manifest(tmp_path / "grid", "experiment", {})
    (tmp_path / "grid" / COMPARISON).write_text(json.dumps(result))
    page = BeautifulSoup(report(tmp_path / "grid", tmp_path / "page.html").read_text(), "html.parser")
    worse, better = (float(dot["cx"].rstrip("%")) for dot in page.section.find_all("circle"))
    assert 0 < worse < better < 100 and "100.00" in page.section.text


@pytest.mark.slow
def test_an_experiment_shows_its_arms_on_one_scale(pairs, quick, browser, tmp_path):
    (tmp_path / "grid.toml").write_text('methods = ["seq2seq", "rag"]')
    result = run_experiment(tmp_path / "grid.toml", tmp_path / "grid", pairs, settings=quick | {"generator.epochs": 2})
    for width in (1280, 380):
        page = browser(report(tmp_path / "grid", tmp_path / "page.html"), width)
        dots = page("[...document.querySelector('section').querySelectorAll('circle')].map(item => item.getBBox().x)")
        first, second = (item["bleu"] for item in result["systems"])
        assert (dots[0] < dots[1]) == (first < second) and page(FITS)
        assert f"{second:.2f}" in page("document.body.innerText")
