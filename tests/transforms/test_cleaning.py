import random

import datasets
import pytest

from sagkit import Decontaminate, Dedup, Pipeline, SagkitError, audit, load_data
from sagkit.data.schema.record import record_of, with_record

LONG = " + ".join(f"v{number}" for number in range(20))
SUM = f"def total(first):\n    return first + {LONG}"
ASK = " ".join(f"word{number}" for number in range(30))


def dropped(data):
    return {cause: count for cause, count in record_of(data)["steps"][-1]["dropped"].items() if count}


def test_dedup_keeps_the_first_of_each_pair_and_every_distinct_one_liner(splits):
    distinct = [("one", "x = 1"), ("one", "x = 2"), ("uno", "x = 1"), ("a", "b"), ("b", "a"), ("sum", SUM)]
    repeats = [("one", "x = 1\n"), ("One", "x=1"), ("sum", SUM.replace("first", "w"))]
    data = splits(train=distinct + repeats, test=[("one", "x = 1")] * 2)
    result = Dedup()(data)
    assert result["train"][:] == data["train"][: len(distinct)]
    assert result["test"][:] == data["test"][:]
    assert dropped(result) == {"duplicate": 1, "near_duplicate": 2}
    assert dropped(Dedup(similarity=None)(data)) == {"duplicate": 1}


def test_a_row_is_not_dropped_for_being_near_a_dropped_one(splits):
    second = LONG.replace("v3", "a")
    data = splits(train=[(LONG, "t"), (second, "t"), (second.replace("v12", "b"), "t")])
    assert list(Dedup()(data)["train"]["id"]) == ["train-0", "train-2"]


def test_rows_from_one_template_stay(splits):
    rows = [(f"sort the frame by c{number}", f"df.sort_values('c{number}', inplace=True)") for number in range(3000)]
    assert Dedup()(splits(train=rows + rows[-5:])).num_rows == {"train": 3000}


def test_decontaminate_removes_training_rows_only_and_says_why(splits):
    held = {"validation": [("v", "f(1)", "1")], "test": [("t", LONG, "2")]}
    train = [("v", "f(1)", "3"), ("a", "f(1)", "4"), ("t", "b", "5"), ("c", "d", "2"), ("e", LONG + "!", "6")]
    data = splits(train=[*train, ("V", "g", "7"), ("clean", "f(2)", "8")], **held)
    result = Decontaminate()(data)
    assert list(result["train"]["source"]) == ["clean"]
    assert all(result[split][:] == data[split][:] for split in held)
    causes = ["same_pair", "same_target", "same_source", "same_group", "near_target", "near_source"]
    assert dropped(result) == dict.fromkeys(causes, 1)
    assert dropped(Decontaminate(by="pair, group", similarity=None)(data)) == {"same_pair": 1, "same_group": 1}


@pytest.mark.slow
def test_the_audit_of_mariancgs_large_set_is_clean_afterwards(shared):
    data = Pipeline([Dedup(), Decontaminate()])(load_data("mariancg-26k", from_folder=shared))
    report = audit(data)
    for split in ("validation", "test"):
        assert report["overlap"][split]["near"] == {"source": 0, "target": 0, "pair": 0}
    assert report["duplicates"]["train"] == {"exact": 0, "near": 0}
    # With sources in lower case there are 12,891 distinct pairs, and about a hundred of those are near others.
    assert 12_700 < record_of(data)["steps"][0]["rows"]["train"] < 12_891


def test_decontaminate_needs_something_to_protect_and_something_to_keep(splits):
    with pytest.raises(SagkitError, match="needs a validation or test split"):
        Decontaminate()(splits(train=[("a", "b")]))
    with pytest.raises(SagkitError, match="every training row"):
        Decontaminate()(splits(train=[("a", "b")], test=[("a", "b")]))


PYTHON = """def pick(values, limit):
    best = 0
    for item in values:
        if item > best and item.size != limit:
            best = max(item, best)
            log(best, "Big  one", sort=True)
    return best
"""
C = """int pick(int values[], int n) { int best = INT_MIN; for (int i = 0; i < n; i++) {
    if (values[i] > best && box.size != 0) { best = max(values[i], best); log(best, "Big  one"); } } return best; }"""
SQL = "SELECT name, age, city, phone FROM people WHERE age > 30 AND city = 'Big  one' ORDER BY size ASC LIMIT 10"
CHANGES = [(">", "<"), ("max", "min"), ("0", "1"), ("size", "cost"), ("Big", "big"), ("Big  one", "Big one")]
CHANGES += [("INT_MIN", "INT_MAX"), ("ASC", "DESC"), ("True", "False"), ("sort=", "flush="), ("if ", "if not ")]
CHANGES += [("    return", "        return"), ("return best", "return limit"), ("int best", "char best")]


@pytest.mark.parametrize(
    ("code", "language"),
    [(PYTHON, "python"), (PYTHON, None), (C, "cpp"), (C, "java"), (C, None), (SQL, "sql"), (SQL, None)],
)
def test_answers_that_do_different_things_are_no_duplicates(splits, code, language):
    for other in {code.replace(old, new, 1) for old, new in CHANGES} - {code}:
        data = load_data(splits(train=[(f"{ASK} largest", code), (f"{ASK} smallest", other)]), language=language)
        assert len(Dedup()(data)["train"]) == 2, other
        assert audit(data)["duplicates"]["train"] == {"exact": 0, "near": 0}


@pytest.mark.parametrize(
    ("language", "code", "old", "new"),
    [
        ("python", PYTHON, "limit", "bound"),
        ("python", PYTHON, "pick", "choose"),
        (None, PYTHON, "limit", "bound"),
        ("cpp", C, " n", " count"),
        ("java", C, " n", " count"),
        ("csharp", C.replace("int values[]", "int[] values"), " n", " count"),
        (
            "javascript",
            C.replace("int pick(int values[], int", "function pick(values,").replace("int ", "let "),
            " n",
            " k",
        ),
        ("cpp", C, "return", "/**/ return"),
        ("sql", SQL, "10", "10 -- ten"),
    ],
)
def test_a_copy_with_other_names_or_comments_is_a_duplicate(splits, language, code, old, new):
    data = load_data(splits(train=[(ASK, code), (f"{ASK}.", code.replace(old, new))]), language=language)
    assert dropped(Dedup()(data)) == {"near_duplicate": 1}


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        (PYTHON.replace("pick", "__lt__"), "__lt__", "__gt__"),
        (PYTHON.replace("return best", "return locals()"), "limit", "bound"),
        (PYTHON.replace("return best", "class Box: width = best\n    return Box"), "width", "height"),
    ],
)
def test_a_name_that_the_program_shows_makes_no_duplicate(splits, code, old, new):
    data = load_data(splits(train=[(ASK, code), (f"{ASK}.", code.replace(old, new))]), language="python")
    assert len(Dedup()(data)["train"]) == 2


@pytest.mark.parametrize(
    "copy",
    [PYTHON.replace(":\n", ':\n    """Find the one\n    that is best."""\n', 1), f"Here:\n```python\n{PYTHON}```"],
)
def test_a_docstring_or_a_fence_hides_no_leak(splits, copy):
    data = splits(train=[("another request", copy), ("add", "a + b")], test=[(ASK, PYTHON)])
    assert audit(data)["overlap"]["test"]["target"] == 1
    assert dropped(Decontaminate()(data)) == {"same_target": 1}


@pytest.mark.parametrize(
    "code",
    [
        "for i in 1 2 3; do\n  curl https://a.example/users/$i -X GET --retry 3 --max-time 30 -s;\n  sleep 1;\ndone",
        ".a {\n  margin: 0 auto;\n  width: 100%;\n  display: flex;\n  background: url(https://a.example/GET.png);\n}",
        "#define CALL(a, b) ((a) > (b) ? GET(a, b) : (b))",
    ],
)
def test_with_no_language_nothing_unsure_is_taken_for_a_comment(splits, code):
    assert len(Dedup()(splits(train=[(ASK, code), (ASK, code.replace("GET", "PUT"))]))["train"]) == 2


def test_sampled_drafts_of_one_row_are_no_repeats():
    drafts = [("a", "generator"), ("b", "generator"), ("a", "generator"), ("c", "retrieval"), ("d", "retrieval")]
    rows = [{"source": ASK, "target": LONG, "draft": draft, "draft_origin": origin} for draft, origin in drafts]
    data = load_data(datasets.Dataset.from_list(rows))
    assert list(Dedup()(data)["train"]["draft"]) == ["a", "b", "c"]
    assert audit(data)["duplicates"]["train"] == {"exact": 2, "near": 2}


def schema(database):
    return " ".join(
        f"CREATE TABLE {database}{table} (id INT, name{table} TEXT, size{table} REAL);" for table in range(20)
    )


@pytest.mark.parametrize("layout", ["{schema}\n{ask}", "{ask} {schema}", ASK + " {schema} Question: {ask} " + LONG])
@pytest.mark.parametrize(("databases", "questions"), [(1, 60), (12, 2)])
def test_shared_text_is_no_evidence_and_hides_no_leak(splits, layout, databases, questions):
    def row(database, ask, code):
        return layout.format(schema=schema(f"db{database}_"), ask=ask), code

    good = [
        row(database, f"{word} size{number}", f"SELECT {function}(size{number}) FROM db{database}")
        for database in range(databases)
        for number in range(questions)
        for word, function in (("largest", "max"), ("smallest", "min"))
    ]
    question = "which of the names in the first table occur more than twice in the last one"
    test = [good.pop(), good.pop(0), row(0, question, "SELECT 1")]
    data = splits(train=[*good, row(0, f"{question}?", "SELECT 2")], test=test)
    assert audit(data)["overlap"]["test"]["near"] == {"source": 1, "target": 0, "pair": 0}
    assert Pipeline([Dedup(), Decontaminate()])(data)["train"][:] == data["train"][:-1]


def test_a_header_on_both_sides_makes_no_duplicate_or_leak(splits):
    header = f"/* {ASK} {LONG} {ASK.upper()} */\n"
    rows = [(f"{header}int f() {{ return {n}; }}", f"{header}long F() {{ return {n}; }}") for n in range(12)]
    assert len(Pipeline([Dedup(), Decontaminate()])(splits(train=rows[1:], test=rows[:1]))["train"]) == 11


@pytest.mark.parametrize("copies", [1, 5, 40])
def test_many_copies_of_a_test_row_are_not_boilerplate(splits, copies):
    chance, words = random.Random(0), [f"w{number}" for number in range(500)]

    def edited(text):
        tokens = text.split()
        tokens[chance.randrange(80)] = f"new{chance.randrange(10**6)}"
        return " ".join(tokens)

    test, *good = [tuple(" ".join(chance.choices(words, k=80)) for _ in range(2)) for _ in range(21)]
    data = splits(train=good + [tuple(map(edited, test)) for _ in range(copies)], test=[test])
    assert Decontaminate()(data)["train"][:] == data["train"][:20]


def test_a_trivial_answer_is_no_leak_but_its_pair_is(splits):
    train = [(f"stub {n}", "pass") for n in range(20)] + [(f"task {n}", f"f({n})") for n in range(80)]
    data = splits(train=train, test=[("stub 3", "pass"), ("new stub", "pass"), ("other", "f(1)")])
    assert dropped(Decontaminate()(data)) == {"same_pair": 1, "same_target": 1}


def test_the_audit_is_clean_even_if_removing_rows_makes_text_rare(splits):
    rows = [(f"{schema('t')} ask {n}", f"f({n})") for n in range(4)]
    data = splits(train=[*rows[1:], ("other", "g()")], test=[rows[0], ("leak", "f(1)")])
    assert audit(Decontaminate()(data))["overlap"]["test"]["near"] == {"source": 0, "target": 0, "pair": 0}


def kept(data):
    return [int(name.removeprefix("train-")) for name in data["train"]["id"]]


def test_dedup_by_code_ignores_the_request(splits):
    clone = PYTHON.replace("best", "top").replace("values", "items").replace("pick", "choose")
    codes = [PYTHON, PYTHON.replace(" = ", "="), clone, PYTHON.replace(">", "<"), "", ""]
    data = splits(train=[(f"request {number}", code) for number, code in enumerate(codes)])
    assert kept(Dedup()(data)) == [0, 1, 2, 3, 4, 5]
    result = Dedup(by="code")(data)
    assert (kept(result), dropped(result)) == ([0, 3, 4, 5], {"duplicate": 1, "near_duplicate": 1})
    assert kept(Dedup(by="code", similarity=None)(data)) == [0, 2, 3, 4, 5]


def test_the_code_is_the_source_where_the_answer_is_prose(splits):
    data = splits(train=[(C, "Picks one."), (C.replace("best", "top"), "Finds the top."), ("int a;", "Picks one.")])
    assert kept(Dedup(by="code")(with_record(data, {"source_language": "cpp"}))) == [0, 2]


@pytest.mark.parametrize("by", ["pair", "code"])
def test_unanswered_rows_repeat_by_their_source_and_never_displace_an_answer(splits, by):
    other = C.replace(">", "<")
    rows = [(C, ""), (C.replace("best", "top"), ""), (C, "x = 1"), (other, ""), (f"{other}\n", " "), ("int a;", "")]
    data = load_data(splits(train=rows), language="cpp:python")
    result = Dedup(by=by)(data)
    assert (kept(result), dropped(result)) == ([2, 3, 5], {"duplicate": 2, "near_duplicate": 1})
    assert audit(data)["duplicates"]["train"] == {"exact": 2, "near": 3}


def test_unanswered_requests_that_differ_in_a_word_both_stay(splits):
    data = splits(train=[(f"{ASK} largest", ""), (f"{ASK} smallest", ""), (f"{ASK}  Largest", "")])
    assert kept(Dedup()(data)) == [0, 1]


@pytest.mark.parametrize("by", ["pair", "code"])
@pytest.mark.parametrize("target", ["", LONG])
def test_repeats_of_a_row_stay_while_their_drafts_differ(by, target):
    drafts = {"a": "f(1)", "a#2": "f(2)", "a#3": "f(1)"}
    rows = [{"id": name, "source": ASK, "target": target, "draft": draft} for name, draft in drafts.items()]
    assert list(Dedup(by=by)(load_data(datasets.Dataset.from_list(rows)))["train"]["id"]) == ["a", "a#2"]


def test_an_unanswered_row_leaks_only_by_its_source(splits):
    train = [(f"{ASK}!", ""), ("held", ""), ("other", ""), ("asked", "g()")]
    data = splits(train=train, test=[(ASK, "f()"), ("held", ""), ("new", "")])
    result = Decontaminate()(data)
    assert (kept(result), dropped(result)) == ([2, 3], {"same_source": 1, "near_source": 1})
    assert audit(data)["overlap"]["test"]["near"] == {"source": 2, "target": 0, "pair": 0}


def test_unanswered_rows_change_no_figure_of_the_answers(splits):
    answered = [(f"stub {n}", "SELECT 1") for n in range(12)] + [(f"task {n}", f"SELECT {n + 2}") for n in range(8)]
    train = answered + [(f"open {n}", "") for n in range(2000)]
    report = audit(load_data(splits(train=train, test=[("new stub", "SELECT 1")]), language="sql"))
    assert report["overlap"]["test"]["target"] == 0
    assert report["unparsable"]["train"]["rows"] == 0
    assert report["lengths"]["train"]["target"]["min"] == len("SELECT 1")
