"""The intervals and rules by which the paper's claims are judged."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from experiments.verdicts import (
    INCONCLUSIVE,
    REFUTED,
    REPRODUCED,
    Interval,
    Quantity,
    is_not_positive,
    is_positive,
    is_small,
)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(2, 6))
def test_intervals_are_students_and_welchs(seed, first_count, second_count):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(1, 1, first_count), rng.normal(0, 5, second_count)
    alone = stats.ttest_1samp(first / 2, 0).confidence_interval()
    assert (Quantity((first,)) / 2).interval() == pytest.approx((first.mean() / 2, *alone))
    apart = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    difference = Quantity((first,)) - Quantity((second,))
    assert difference.interval() == pytest.approx((first.mean() - second.mean(), *apart))


@pytest.mark.parametrize(
    ("low", "high", "positive", "not_positive", "small"),
    [
        (20, 30, REPRODUCED, REFUTED, REFUTED),
        (1, 5, REPRODUCED, REFUTED, REPRODUCED),
        (-5, 5, REFUTED, REPRODUCED, REPRODUCED),
        (-5, 30, INCONCLUSIVE, INCONCLUSIVE, INCONCLUSIVE),
        (-30, 5, REFUTED, REPRODUCED, INCONCLUSIVE),
        (-30, -20, REFUTED, REPRODUCED, REFUTED),
    ],
)
def test_a_verdict_follows_from_the_interval_and_the_margin(low, high, positive, not_positive, small):
    found = Interval((low + high) / 2, low, high)
    assert [test(found, 10) for test in (is_positive, is_not_positive, is_small)] == [positive, not_positive, small]
