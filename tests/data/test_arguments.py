import pytest

import sagkit


@pytest.mark.parametrize(
    "call",
    [
        sagkit.audit,
        sagkit.describe_data,
        sagkit.split_data,
        sagkit.Dedup(),
        lambda data: sagkit.save_data(data, "saved"),
        lambda data: sagkit.export(data, "rows.jsonl", format="messages"),
        lambda data: sagkit.evaluate("run", data),
    ],
)
def test_a_path_or_a_single_split_is_refused_with_the_remedy(call):
    for data in ("pairs.csv", sagkit.load_data("demo")["test"]):
        with pytest.raises(sagkit.SagkitError, match="Read it with load_data"):
            call(data)
