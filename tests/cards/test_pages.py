import json

import pytest

from sagkit.cards import report
from sagkit.trainers import run_experiment

FITS = "document.documentElement.scrollWidth <= innerWidth"
SHOWN = "[...document.querySelectorAll('.rows details')].filter(row => row.offsetHeight).map(row => row.textContent)"


def line(name, first, last, **more):
    rounds = [{"draft": None, "mask_spans": [], "output": code} for code in (first, last)]
    return json.dumps(
        {"id": name, "source": f"<i>{name}</i>", "references": ["x = 1"], "round": 1, "rounds": rounds, **more}
    )


@pytest.mark.parametrize("width", [1280, 380])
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
    page("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page(FITS)


def test_an_experiment_shows_its_arms_on_one_scale(pairs, quick, browser, tmp_path):
    (tmp_path / "grid.toml").write_text('methods = ["seq2seq", "rag"]')
    result = run_experiment(tmp_path / "grid.toml", tmp_path / "grid", pairs, settings=quick | {"generator.epochs": 2})
    for width in (1280, 380):
        page = browser(report(tmp_path / "grid", tmp_path / "page.html"), width)
        dots = page("[...document.querySelector('section').querySelectorAll('circle')].map(one => one.getBBox().x)")
        first, second = (one["bleu"] for one in result["systems"])
        assert (dots[0] < dots[1]) == (first < second) and page(FITS)
        assert f"{second:.2f}" in page("document.body.innerText")
