"""Keywords are sorted into their groups and checked once."""

import inspect
from dataclasses import fields

import numpy as np
import pytest

import coreset
from coreset.cli.select import select as select_command
from coreset.errors import Option
from coreset.option_spec import _CONFLICTS, _REQUIREMENTS
from coreset.options import ConstraintOptions, ModelOptions, Options, ScoringOptions, SearchOptions, parse_options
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


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("select --encoder pca --steps 5", "--steps does not combine with --encoder pca, which trains no autoencoder."),
        ("fit --encoder pca --layers 8", "--layers does not combine with --encoder pca"),
        ("evaluate --epochs 2 --steps 5", "--steps does not combine with --epochs"),
        ("compare a.csv --measure ks --smoothing 2", "--smoothing does not combine with --measure ks"),
        ("compare a.csv --period none --time a", "--time does not combine with --period none"),
        ("inspect --no-find-copies --near 0.9", "--near does not combine with --no-find-copies"),
        ("select --for labelling --batch-size 8", "--batch-size does not combine with --for labelling"),
        ("select --for evaluation --no-refine", "--no-refine does not combine with --for evaluation"),
        ("select --model m --ignore a", "--ignore does not combine with --model"),
        ("select --key a", "--key has no effect on its own. Add --keep-rows or --exclude-rows or --labels, or leave"),
        ("select --near 0.9", "--near has no effect"),
        ("select --only-new", "--only-new has no effect"),
        ("select --write-removed r.csv", "--write-removed has no effect"),
        ("select --for coverage --no-write-design", "--no-write-design does not combine with --for coverage. Use"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(cli, write, command, message):
    write("a,b\n1,2\n3,4\n", "a.csv")
    name, *flags = command.split()
    status, _, error = cli(name, "a.csv", *flags)
    assert status == 2
    assert message in error


def test_the_rules_on_combinations_name_only_options_that_exist():
    known = {item.name for group in fields(Options) for item in fields(group.type)}
    known |= set(inspect.signature(select_command).parameters)
    named = {name for rule in _CONFLICTS for name in (rule.cause.keyword, *rule.refused, *rule.unless)}
    named |= {other.keyword for needed in _REQUIREMENTS.values() for other in needed}
    assert named | set(_REQUIREMENTS) <= known


def test_a_default_is_not_taken_for_a_given_option_if_numpy_holds_it():
    assert len(coreset.select(np.eye(4), 2, purpose="evaluation", encoder="pca", effort=np.int64(1))) == 2
