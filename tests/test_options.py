"""Keywords are sorted into their groups and checked once."""

import numpy as np
import pytest

from coreset.errors import Option
from coreset.options import ConstraintOptions, ModelOptions, ScoringOptions, SearchOptions, parse_options
from coreset.sampling.quotas import parse_size
from tests.refusals import refused


def test_the_original_preset_neither_refines_nor_smooths():
    options = parse_options({"preset": "original", "trials": 5}, ModelOptions, SearchOptions, ScoringOptions)
    assert (options.search.trials, options.search.refine, options.scoring.smoothing) == (5, False, 0.0)


@pytest.mark.parametrize(
    ("keyword", "hint"), [("random_state", "Use seed"), ("trails", 'mean "trials"'), ("bins", 'no option "bins"')]
)
def test_an_unknown_keyword_is_refused_with_a_hint(keyword, hint):
    with refused(hint):
        parse_options({keyword: 1}, SearchOptions)


def test_a_group_lists_the_options_that_differ_from_their_defaults():
    constraints = ConstraintOptions(stratify=[], balance=False, weights=np.ones(3), keep_rows=[1, 2])
    assert constraints.given() == [Option("keep_rows"), Option("weights")]
    assert ModelOptions(encoder="AUTOENCODER".lower()).given() == []


@pytest.mark.parametrize("layers", ["400,30", ["400, 30"], ["400", "30"], (400, 30)])
def test_layers_are_numbers_or_text_with_commas(layers):
    assert ModelOptions(layers=layers).layers == (400, 30)


@pytest.mark.parametrize(
    ("size", "rows"), [(1, 1), (1.0, 2_000), ("1,000", 1_000), ("1e3", 1_000), ("5%", 100), ("0,050", 100), (1e-9, 1)]
)
def test_a_size_is_a_count_or_a_share(size, rows):
    assert parse_size(size, 2_000, "shop.csv") == rows
