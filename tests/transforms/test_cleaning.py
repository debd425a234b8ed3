import pytest

from sagkit import Decontaminate, Dedup, Pipeline, SagkitError, audit, load_data
from sagkit.data.schema.record import record_of

LONG = " + ".join(f"v{number}" for number in range(20))


def dropped(data):
    return {cause: count for cause, count in record_of(data)["steps"][-1]["dropped"].items() if count}


def test_dedup_keeps_the_first_of_each_pair_and_every_distinct_one_liner(splits):
    distinct = [("one", "x = 1"), ("one", "x = 2"), ("uno", "x = 1"), ("a", "b"), ("b", "a"), ("sum", LONG)]
    repeats = [("one", "x = 1\n"), ("One", "x=1"), ("sum", LONG.replace("v9", "w"))]
    data = splits(train=distinct + repeats, test=[("one", "x = 1")] * 2)
    result = Dedup()(data)
    assert result["train"][:] == data["train"][: len(distinct)]
    assert result["test"][:] == data["test"][:]
    assert dropped(result) == {"duplicate": 1, "near_duplicate": 2}
    assert dropped(Dedup(similarity=None)(data)) == {"duplicate": 1}


def test_a_row_is_not_dropped_for_being_near_a_dropped_one(splits):
    second = LONG.replace("v3", "a")
    data = splits(train=[("s", LONG), ("s", second), ("s", second.replace("v12", "b"))])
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
