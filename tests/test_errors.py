"""An error names flags on the command line, and keywords in Python."""

import pickle

import pytest

from coreset.errors import CoresetError, Option
from tests.helpers import mixed_table, pick


@pytest.mark.parametrize(
    ("parts", "with_flags", "with_keywords"),
    [
        (
            (Option("size", 5000), " is more than the 90 rows."),
            "--size 5,000 is more than the 90 rows.",
            "size=5_000 is more than the 90 rows.",
        ),
        (
            (Option("size", "5,000"), " or ", Option("test", "5%")),
            "--size 5,000 or --test 5%",
            'size=5_000 or test="5%"',
        ),
        (
            (Option("min_per_class"), " needs classes. Give ", Option("label"), "."),
            "--min-per-class needs classes. Give --label.",
            "`min_per_class` needs classes. Give `label`.",
        ),
        (
            ("Add ", Option("purpose", "evaluation"), ", or ", Option("header", False), "."),
            "Add --for evaluation, or --no-header.",
            'Add purpose="evaluation", or header=False.',
        ),
        (
            (Option("memory", "1GB"), " is too little. Use ", Option("force", True), "."),
            "--memory 1GB is too little. Use --force.",
            'memory="1GB" is too little. Use force=True.',
        ),
        (("Add ", Option("kinds", "y=category")), 'Add --as "y=category"', 'Add kinds="y=category"'),
    ],
)
def test_an_option_is_a_flag_on_the_command_line_and_a_keyword_in_python(parts, with_flags, with_keywords):
    error = CoresetError(*parts)
    assert (error.with_flags, str(error)) == (with_flags, with_keywords)
    assert pickle.loads(pickle.dumps(error)).options == tuple(part for part in parts if isinstance(part, Option))


@pytest.mark.parametrize("text", ['a--b.csv has no column "--size".', "Make it again with: coreset fit DATA --force"])
def test_plain_text_stays_as_it_is(text):
    assert str(CoresetError(text)) == CoresetError(text).with_flags == text


def test_an_errors_repr_names_keywords():
    with pytest.raises(CoresetError) as caught:
        pick(mixed_table(600), 10, balance=True)
    assert "balance=True" in repr(caught.value)
