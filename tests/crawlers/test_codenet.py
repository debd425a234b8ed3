import random
import shlex
import shutil
import tarfile

import datasets
import pytest

import sagkit
from sagkit.cards import push
from sagkit.crawlers import AtCoder


def built(path, **settings):
    return AtCoder(codenet=path, **settings).datasets()["cpp-python"]


def column(data, name):
    return sorted(value for rows in data.values() for value in rows[name])


def test_it_gives_the_rows_that_the_site_gives(codenet, site, capsys):
    data = built(codenet.parent)
    assert "lacks 82 of the 84 contests: abc152-abc233" in capsys.readouterr().err
    live = AtCoder(base_url=site.url, delay=0, permission="yes", contests="abc150-151").datasets()["cpp-python"]
    for name in ("source", "references", "title", "contest"):
        assert column(data, name) == column(live, name)
    assert all(
        row["tests"] == [{"input": "1\n", "output": f"{int(row['group'][-1]) + 1}\n"}]
        for own in data.values()
        for row in own
    )
    ours, theirs = map(sagkit.describe_data, (data, live))
    assert (ours["steps"][0]["dropped"], ours["licence"]) == (theirs["steps"][0]["dropped"], "CDLA-Permissive-2.0")


@pytest.mark.parametrize("seed", range(3))
def test_an_archive_in_any_order_reads_as_its_folder(codenet, tmp_path, seed):
    files = sorted(codenet.rglob("*.*"))
    random.Random(seed).shuffle(files)
    with tarfile.open(tmp_path / "codenet.tar.gz", "w:gz") as archive:
        for file in files:
            archive.add(file, f"./{file.relative_to(tmp_path)}")
    packed, plain = built(tmp_path / "codenet.tar.gz"), built(codenet)
    assert {split: rows[:] for split, rows in packed.items()} == {split: rows[:] for split, rows in plain.items()}
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "codenet.tar.gz").read_bytes()[:-900])
    with pytest.raises(sagkit.SagkitError, match="Check that it is whole"):
        built(tmp_path / "cut.tar.gz")


def test_several_pairs_share_one_split_of_problems(cli, codenet, tmp_path):
    cli("crawl", "atcoder", "--codenet", codenet, "--pair=cpp:python", "--pair=java:cpp", "-o", "out")
    python, java = (sagkit.load_data(f"out/{name}") for name in ("cpp-python", "java-cpp"))
    assert all(set(rows["group"]) <= set(python[split]["group"]) for split, rows in java.items())
    dropped = sagkit.describe_data(java)["steps"][0]["dropped"]
    assert (dropped["missing_file"], dropped["problem_lacks_a_language"]) == (1, 1)
    opened = datasets.load_dataset(str(tmp_path / "out"), "java-cpp", cache_dir=str(tmp_path / "hf"))
    assert opened["train"][:] == java["train"][:]
    with pytest.raises(sagkit.SagkitError, match="Give one of"):
        sagkit.load_data("out")


def test_a_problem_with_several_answers_is_run_but_its_output_is_not_judged(codenet, needs):
    needs("bwrap", "g++")
    description = codenet / "problem_descriptions/p09001.html"
    description.write_text(description.read_text().replace("<h3>Sample Input", "You may print any.<h3>Sample Input"))
    data = built(codenet, contests="abc150", verify=True, test=0, validation=0, sources=1)
    assert [(row["several_answers"], len(row["references"])) for row in data["train"]] == [(True, 3), (False, 2)]
    (codenet / "answers.txt").write_text("print(9)\nprint(3)\n")
    result = sagkit.score_file(codenet / "answers.txt", data=data, execute=sagkit.Execution())
    assert (result["pass@1"], result["execution"]["untested_rows"]) == (100, 1)


def test_the_real_problem_list(codenet, shared, capsys):
    shutil.copy(shared.parent / "atcoder/codenet/problem_list.csv", codenet / "metadata")
    shutil.copy(shared.parent / "atcoder/codenet/p04050_six_rows.csv", codenet / "metadata/p02811.csv")
    with pytest.raises(sagkit.SagkitError, match="None of the 179 problem"):
        built(codenet)
    log = capsys.readouterr().err
    assert all(
        text in log for text in ("54 of the 84 contests: abc180-abc233", "some problems of abc151.", "3 missing_file")
    )


def test_mistakes(codenet, tmp_path):
    with pytest.raises(sagkit.SagkitError, match=r"lacks abc300\. It has abc150-abc151"):
        built(codenet, contests="abc300")
    with pytest.raises(sagkit.SagkitError, match="neither CodeNet's archive"):
        built(codenet / "data")
    with pytest.raises(sagkit.SagkitError, match="Cannot read"):
        built(codenet / "metadata/p09001.csv")
    (codenet / "metadata/p09001.csv").write_text("submission_id;status\n")
    with pytest.raises(sagkit.SagkitError, match=r"no column 'submission_id'.*'submission_id;status'.*commas"):
        built(codenet)
    (codenet / "metadata/problem_list.csv").write_text("id,name,dataset\n")
    with pytest.raises(sagkit.SagkitError, match="names no AtCoder contest"):
        built(codenet)


def test_a_spreadsheets_dashes_lose_no_problem(codenet):
    titles, listed = column(built(codenet), "title"), codenet / "metadata/problem_list.csv"
    listed.write_text(listed.read_text().replace(" - ", " \u2013 ", 1), encoding="utf-8")
    assert column(built(codenet), "title") == titles


def test_the_command_on_a_card_rebuilds_the_set(cli, codenet, tmp_path):
    with tarfile.open(tmp_path / "Project_CodeNet.tar.gz", "w:gz") as archive:
        archive.add(codenet, codenet.name)
    cli(
        "crawl", "atcoder", "--codenet", codenet, "--pair=cpp:python", "--pair=java:cpp", "--set=sources=1", "-o", "out"
    )
    card = push("out/java-cpp", "me/x", dry_run=True, public=True)["card"]
    assert "license: cdla-permissive-2.0" in card
    for line in card.split("```sh\n")[1].split("\n```")[0].splitlines():
        assert cli(*shlex.split(line)[1:]).returncode == 0
    first, again = map(sagkit.load_data, ("out/java-cpp", "rebuilt"))
    assert {split: rows[:] for split, rows in again.items()} == {split: rows[:] for split, rows in first.items()}
