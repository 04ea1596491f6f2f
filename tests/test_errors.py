"""An error names flags on the command line, and keywords in Python."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import coreset
from coreset.errors import CoresetError, Option, did_you_mean, showing_flags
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
    assert "".join(f"{part}" for part in parts) == with_keywords
    with showing_flags():
        assert "".join(f"{part}" for part in parts) == with_flags
    assert pickle.loads(pickle.dumps(error)).options == tuple(part for part in parts if isinstance(part, Option))


@pytest.mark.parametrize("text", ['a--b.csv has no column "--size".', "Make it again with: coreset fit DATA --force"])
def test_plain_text_stays_as_it_is(text):
    assert str(CoresetError(text)) == CoresetError(text).with_flags == text


@pytest.mark.parametrize(("names", "ending"), [("abcdef", '"e", "f".'), ("abcdefgh", '"e", "f" and 2 more.')])
def test_a_long_list_of_choices_counts_those_that_it_omits(names, ending):
    assert did_you_mean("z", names) == f'The choices are "a", "b", "c", "d", {ending}'


def test_no_error_has_a_flag_in_its_plain_text():
    """Python would show such a flag as it is. Only a whole command, such as "coreset fit --force", may have one."""
    for path in Path(coreset.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "CoresetError":
                text = re.sub(r": (coreset|pip) .*", "", ast.unparse(node))
                assert not re.search(r"--[a-z]", text), f"{path}:{node.lineno}"


def test_an_errors_repr_names_keywords():
    with pytest.raises(CoresetError) as caught:
        pick(mixed_table(600), 10, balance=True)
    assert "balance=True" in repr(caught.value)
