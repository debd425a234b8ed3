import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagkit import SagkitError, split_data


@settings(max_examples=25)
@given(groups=st.lists(st.integers(0, 9), min_size=3).filter(lambda groups: len(set(groups)) > 2), seed=st.integers())
def test_every_row_lands_once_and_no_group_is_parted(splits, groups, seed):
    data = splits(train=[(f"s{row}", "t", str(group)) for row, group in enumerate(groups)])
    result = split_data(data, validation=0.3, test=0.3, seed=seed)
    assert all(len(result[split]) for split in ("train", "validation", "test"))
    assert sorted(name for rows in result.values() for name in rows["id"]) == sorted(data["train"]["id"])
    assert sum(len(set(rows["group"])) for rows in result.values()) == len(set(groups))


def test_sizes_are_shares_or_rows_and_the_seed_decides(splits):
    data = splits(train=[(f"s{row}", "t") for row in range(100)])
    assert split_data(data).num_rows == {"train": 80, "validation": 10, "test": 10}
    assert split_data(data, validation=0, test=7).num_rows == {"train": 93, "test": 7}
    assert split_data(data)["test"][:] == split_data(data)["test"][:] != split_data(data, seed=1)["test"][:]


def test_a_benchmarks_test_split_stays(conala):
    result = split_data(conala)
    assert result["test"][:] == conala["test"][:]
    assert len(result["train"]) + len(result["validation"]) == 2379


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"test": 0.2}, "already has a test split"),
        ({"validation": 0}, "no split left"),
        ({"validation": 4}, "leave none"),
        ({"validation": -1}, "must be a share"),
        ({"validation": float("nan")}, "must be a share"),
        ({"validation": 1.5}, "whole number"),
        ({}, "only 1 problem"),
    ],
)
def test_mistakes(splits, sizes, message):
    with pytest.raises(SagkitError, match=message):
        split_data(splits(train=[("a", "t")] * 4, test=[("b", "t")]), **sizes)
