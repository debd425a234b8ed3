import json
import shutil

import pytest

import sagkit
from sagkit.crawlers.to_python import builder
from sagkit.crawlers.to_python.assertions import _assertion
from sagkit.crawlers.to_python.functions import paired, python_of_xlcost
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.readers.archives import read_members, sha256_of_members
from sagkit.data.readers.download import sha256_of

XLCOST = [
    ("int root ( int n ) { return sqrt ( n ) ; }", "def r ( n ) : NEW_LINE INDENT return sqrt ( n ) NEW_LINE DEDENT"),
    ("int root ( int n ) { return sqrt ( n ) ; }", "def repeat ( n ) : pass NEW_LINE"),
    ("int twice ( int y ) { return y * 2 + 1 ; }", "def renamed_copy ( y ) : pass NEW_LINE"),
    ("int broken ( ) { }", "def broken ( : NEW_LINE"),
]
SAMPLES = {
    "ODD": "def odd ( x ) :\n    return x * 2 + 1",
    "ODD_1": "def odd ( x ) :\n    while x == 9 : pass\n    return x / 2",
    "INC": "def odd ( x ) :\n    return x + 1",
    "CONSTANT": "def odd ( x ) :\n    return 1",
    "PRYING": "def odd ( x ) :\n    return len ( open ( FILE ).read ( ) ) + x",
}


@pytest.fixture
def clones(tmp_path, monkeypatch, needs):
    needs("bwrap")
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))
    (xlcost := tmp_path / "clones/G-TransEval/EmpiricalStudy/xlcost-m").mkdir(parents=True)
    for name, lines in zip(("C++.train", "Python.train"), zip(*XLCOST, strict=True), strict=True):
        (xlcost / name).write_text("".join(f"{line}\n" for line in lines))
    (xlcost / "Java.train").write_text((xlcost / "C++.train").read_text().replace("sqrt", "Math . sqrt"))
    (scripts := tmp_path / "clones/UniTrans/cleaned_data/transcoder_evaluation_gfg/python").mkdir(parents=True)
    with (scripts.parents[1] / "testable_samples.jsonl").open("w") as file:
        for name, python in SAMPLES.items():
            python = python.replace("FILE", repr(str(xlcost / "C++.train")))
            cpp = "int f ( int x ) {\n  return x * 2 + 1;\n}"
            print(json.dumps({"id": name, "cpp": cpp, "java": f"static {cpp}", "python": python}), file=file)
            (scripts / f"{name}.py").write_text(f"if True:\n    param = {[(n,) for n in range(10)]}\n")
    return tmp_path / "clones"


def rows_of(data):
    return {row["id"]: row for rows in data.values() for row in rows}


def test_a_pair_is_spaced_renamed_and_given_its_imports():
    python = python_of_xlcost(
        "def g ( a ) : NEW_LINE INDENT if a : NEW_LINE INDENT g ( sys . x ) NEW_LINE DEDENT DEDENT"
    )
    assert paired('int f ( int a [ ] ) { if ( ! a [ 0 ] ) p ( "a ( b" , i ++ ) ; }', python) == (
        'int f(int a[]) { if (!a[0]) p("a ( b", i++); }',
        "import sys\ndef f(a):\n    if a:\n        f(sys.x)",
        "f",
    )


@pytest.mark.parametrize("result, tolerance", [(0.0, "1e-06"), (66048.0, "66"), (2e6, "2000.0")])
def test_a_tolerance_is_spelt_as_the_known_checksums_need(result, tolerance):
    assert _assertion("f", (8,), result) == f"assert abs(f(8) - {result}) <= {tolerance}"


def test_clones_give_rows_whose_tests_are_the_references_results_in_the_sandbox(clones):
    rows = rows_of(sagkit.load_data("cpp-python", from_folder=clones))
    assert rows.keys() == {"xlcost-0", "ODD", "ODD_1", "INC"}
    assert rows["xlcost-0"]["target"] == "from math import sqrt\ndef root(n):\n    return sqrt(n)"
    assert rows["ODD"]["public_tests"] == ["assert f(1) == 3", "assert f(3) == 7"] and len(rows["ODD"]["tests"]) == 8
    assert "assert abs(f(8) - 4.0) <= 0.004" in rows["ODD_1"]["tests"]
    assert (len(rows["ODD_1"]["tests"]), rows["ODD_1"]["group"]) == (7, "ODD")
    shutil.rmtree(clones / "UniTrans")
    with pytest.raises(sagkit.SagkitError, match=r"lacks FSE-24-UniTrans's testable_samples\.jsonl"):
        sagkit.load_data("cpp-python", from_folder=clones)


def test_the_java_rows_have_the_same_answers_and_tests(clones):
    cpp, java = (rows_of(sagkit.load_data(name, from_folder=clones)) for name in ("cpp-python", "java-python"))
    assert java["xlcost-0"]["source"] == "int root(int n) { return Math.sqrt(n); }"
    assert java["ODD"]["source"] == "int f(int x) { return x * 2 + 1; }"
    assert [row | {"source": ""} for row in java.values()] == [row | {"source": ""} for row in cpp.values()]


def test_it_is_downloaded_and_built_once(clones, server, monkeypatch, capsys):
    files = [*clones.rglob("[CP]*.train"), *builder.build_cpp(clones).glob("*.jsonl")]
    sums = {file.name: sha256_of(file) for file in files}
    sums["UniTrans.tar.gz"] = sha256_of_members(read_members(clones, builder._OF_UNITRANS))
    files.append(clones / shutil.make_archive(clones / "UniTrans", "gztar", clones, "UniTrans"))
    server.pages = {f"/{file.name}": (file.read_bytes(), {}) for file in files}
    entry = {"url": f"{server.url}/", "urls": {"UniTrans.tar.gz": f"{server.url}/UniTrans.tar.gz"}, "sha256": sums}
    monkeypatch.setitem(catalogue(), "cpp-python", catalogue()["cpp-python"] | entry)
    shutil.rmtree(clones.parent / "cache")
    capsys.readouterr()
    assert len(rows_of(sagkit.load_data("cpp-python"))) == len(rows_of(sagkit.load_data("cpp-python"))) == 4
    told = capsys.readouterr().err
    assert (len(server.requests), told.count("Building"), told.count("warning")) == (3, 1, 0)


def test_without_a_sandbox_nothing_is_run(clones, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(sagkit.SagkitError, match=r"only in the sandbox.*bubblewrap\. Or run"):
        sagkit.load_data("cpp-python", from_folder=clones)
