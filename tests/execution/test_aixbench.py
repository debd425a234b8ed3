"""Two tasks of our own, in the shape of AixBench's repository."""

import json
import subprocess

import pytest

from sagkit import Execution, SagkitError, score_file

PACKAGE = "src/main/java/com/aixcode/autoTest"
BASE = """package com.aixcode.autoTest;
import java.awt.*;
import java.util.List;
public abstract class GenerateMethodBase {
    public String joinAll(List<String> words) throws Exception { throw new IllegalStateException(); }
    public String firstLine(String name) throws Exception { throw new IllegalStateException(); }
}"""
TASK = """package com.aixcode.autoTest.evaluation;
import com.aixcode.autoTest.GenerateMethodBase;
public class Evaluation%(id)s {
    GenerateMethodBase answer;
    public Evaluation%(id)s(String basePackage, String prefix) throws Exception {
        answer = (GenerateMethodBase) Class.forName(basePackage + "." + prefix + %(id)s).getConstructor().newInstance();
    }
    public int[] evaluation() throws Exception { %(body)s }
}"""
BODIES = {
    0: 'return new int[]{answer.joinAll(java.util.List.of("a", "b")).equals(extra.Comma.JOINED) ? 2 : 1, 2};',
    7: 'boolean right = answer.firstLine("data/notes.txt").equals("hello");'
    'return new int[]{right && new java.io.File("data/notes.txt").delete() ? 1 : 0, 1};',
}
READER = "public static String firstLine(String n) throws IOException { return Files.readAllLines(Path.of(n)).get(0); }"
CLASS = """import java.util.StringJoiner;
public class A {
    static final String S = comma();
    static String comma() { return ","; }
    private static String rest(List<String> w) { return joinAll(w.subList(1, w.size())); }
    public static String joinAll(List<String> w) { return w.size() > 1 ? w.get(0) + S + rest(w) : w.get(0); }
}"""
OWN_FILE = """package com.aixcode.autoTest.generate.model;
import com.aixcode.autoTest.GenerateMethodBase;
import java.util.List;
public class Model0 extends GenerateMethodBase {
    static String comma() { return "Model0,".substring(6); }
    public %s String joinAll(List<String> w) { return String.join(Model0.comma(), w); }
}"""
ANSWERS = {
    0: {
        'static String joinAll(List<String> w) { return w.stream().collect(Collectors.joining(",")); }': "passed",
        CLASS.replace("+ S +", "+ A.S +"): "passed",
        OWN_FILE % "": "passed",
        OWN_FILE % "static": "compile_error",
        'public String joinAll(List<String> w) { return "static"; }': "wrong_answer",
        "public String joinAll(List<String> w) { System.exit(0); return null; }": "runtime_error",
        "public String joinAll(List<String> w) {": "compile_error",
    },
    7: {READER: "passed", READER + " // again, after the first deleted its file": "passed", "": "runtime_error"},
}


@pytest.fixture
def clone(tmp_path, needs):
    needs("bwrap", "javac")
    files = {
        f"clone/{PACKAGE}/GenerateMethodBase.java": BASE,
        **{
            f"clone/{PACKAGE}/evaluation/Evaluation{n}.java": TASK % {"id": n, "body": body}
            for n, body in BODIES.items()
        },
        "clone/src/main/resources/dataset_autotest_nl.jsonl": '{"task_id": 0}\n{"task_id": 7}\n',
        "clone/data/notes.txt": "hello\n",
        "clone/lib/README": "",
        "extra/Comma.java": 'package extra; public class Comma { public static String JOINED = "a,b"; }',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    subprocess.run(
        "javac extra/Comma.java && jar cf clone/lib/x.jar extra/Comma.class", shell=True, cwd=tmp_path, check=True
    )
    return tmp_path / "clone"


def test_answers_run_against_the_clones_tests_and_leave_it_as_it_was(clone, tmp_path):
    before = sorted(clone.rglob("*"))
    (tmp_path / "p.jsonl").write_text("".join(json.dumps({"prediction": list(own)}) + "\n" for own in ANSWERS.values()))
    result = score_file(tmp_path / "p.jsonl", execute=Execution(aixbench=clone))
    verdicts = [[found["verdict"] for found in row] for row in result["execution"]["verdicts"]]
    assert verdicts == [list(own.values()) for own in ANSWERS.values()]
    assert (result["pass@1"], result["bleu"]) == (pytest.approx(100 * (3 / 7 + 2 / 3) / 2), None)
    assert sorted(clone.rglob("*")) == before


def test_a_fault_of_the_clone_is_an_error_and_not_a_score(clone, tmp_path):
    def scored(task, folder=clone):
        (tmp_path / "p.jsonl").write_text(json.dumps({"task_id": task, "prediction": ""}))
        score_file(tmp_path / "p.jsonl", execute=Execution(aixbench=folder))

    (clone / "lib/x.jar").unlink()
    for arguments, message in (
        ([0], "own tests do not compile"),
        ([3], "no tests for task 3"),
        ([0, tmp_path], "Clone"),
    ):
        with pytest.raises(SagkitError, match=message):
            scored(*arguments)
