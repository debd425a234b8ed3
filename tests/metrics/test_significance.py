import random

import numpy as np
import pytest

from sagkit import score
from sagkit.metrics.significance import bootstrap, interval, mean_of, paired_p_value


def test_a_bootstrap_sample_scores_as_its_rows_would():
    chance = random.Random(0)
    predictions, references = ([" = ".join(chance.choices("abc", k=5)) for _ in range(12)] for _ in range(2))
    rows = np.random.RandomState(7).randint(12, size=12, dtype=np.int64)
    for protocol in ("conala", "mariancg"):
        drawn = score(predictions, references, protocol=protocol, language="python", resamples=1, seed=7)["intervals"]
        plain = score(
            [predictions[n] for n in rows], [references[n] for n in rows], protocol=protocol, language="python"
        )
        assert {name: low for name, (low, _) in drawn.items()} == pytest.approx({name: plain[name] for name in drawn})


def test_an_interval_is_the_binomials_and_widens_when_rows_are_one_problem():
    measure = mean_of([1] * 200 + [0] * 200)
    assert interval(bootstrap({"": measure}, 4000, 0)[""]) == pytest.approx([45.1, 54.9], abs=0.4)
    grouped = measure.by_group([row // 4 for row in range(400)])
    assert interval(bootstrap({"": grouped}, 4000, 0)[""]) == pytest.approx([40.2, 59.8], abs=0.9)


@pytest.mark.parametrize(("gained", "lost", "exact"), [(0, 0, 1), (1, 0, 1), (5, 0, 2 / 32), (8, 2, 112 / 1024)])
def test_the_paired_test_agrees_with_the_exact_sign_test(gained, lost, exact):
    same = [1, 0] * 28
    one, other = mean_of([0] * gained + [1] * lost + same), mean_of([1] * gained + [0] * lost + same)
    assert paired_p_value(one, other, 20_000, 0) == pytest.approx(exact, abs=0.007)
