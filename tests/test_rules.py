"""Each condition of the table and each tuning constant decides the plan of a benchmark case."""

import pytest

from cupyops.core.limits import H100, OLDEST
from cupyops.engines.tuning import Tuning, tuning_for
from perf import rules

NAMED = rules.named_cases()


def test_every_rule_names_a_case():
    assert set(NAMED) == {*rules.CONDITIONS, *rules.CONSTANTS}


@pytest.mark.parametrize("rule", NAMED)
def test_the_rule_decides_its_cases_plan(rule):
    own, case = rules.Setup(tuning_for(H100)), NAMED[rule]
    others = [rules.launches(case, setup) for setup in rules.alternatives(rule, own.tuning)]
    assert any(other != rules.launches(case, own) for other in others)


def test_sizes_scale_with_the_card():
    measured, smaller = Tuning(), tuning_for(OLDEST)
    assert vars(tuning_for(H100)) == vars(measured)
    assert smaller.row <= OLDEST.shared_per_multiprocessor // 2 < measured.row
    assert smaller.small_items < measured.small_items
