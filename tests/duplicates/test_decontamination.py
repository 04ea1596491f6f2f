import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreset.duplicates.containment import ContainmentIndex
from coreset.duplicates.matches import find_contaminated
from tests.duplicates.making import chat, matches_of, sentences

TEMPLATES = [
    "Work through the problem one step at a time.\n\n{}",
    "Question 7: {}",
    "Please help me with this {} and keep it short.",
    "<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\nNo.<|im_end|>",
    "<s>[INST] {} [/INST] No.</s>",
    json.dumps(chat("@", "No.")).replace("{", "{{").replace("}", "}}").replace("@", "{}"),
    " ".join(sentences(100, seed=8)) + "\n{}\n" + " ".join(sentences(100, seed=9)),
]


def removed(pool, benchmark, **options):
    benchmark = pa.table({"question": benchmark}) if isinstance(benchmark, list) else benchmark
    return matches_of(find_contaminated, pa.table({"text": pool}), benchmark, **options).rows.tolist()


@pytest.mark.parametrize("words", [3, 12, 60])
def test_an_item_is_found_in_any_template_and_nothing_else_is(words, small_partitions):
    small_partitions(1)
    questions = sentences(300, words)
    pool = [TEMPLATES[row % len(TEMPLATES)].format(text) for row, text in enumerate(questions)]
    assert removed(pool, questions[::5]) == list(range(0, 300, 5))


@pytest.mark.parametrize("letters", ["абвгдежзиклмнопрст", "".join(map(chr, range(0x4E00, 0x4F00)))])
def test_items_in_other_scripts_are_found(letters):
    questions = sentences(100, 6, letters=letters)
    assert removed([f"Реши：{text.upper()}" for text in questions], questions[:30]) == list(range(30))


@pytest.mark.parametrize("own_words", [5, 30])
def test_wording_that_items_share_neither_finds_a_row_nor_hides_one(own_words):
    wording, problems = " ".join(sentences(12, seed=3)), sentences(40, own_words)
    benchmark = [f"{wording}\n{text}" for text in problems[:20]] + sentences(500, seed=4)
    pool = [f"{wording}\n{text}" for text in problems[10:]] + problems[:10]
    assert removed(pool, benchmark) == [*range(10), *range(30, 40)]


def test_a_short_item_is_found_beside_the_wording_that_it_shares():
    items = [f"{text} It is the first time that I have tried it." for text in sentences(6, 4)]
    assert removed([items[0], f"x{items[1]}", *sentences(30, seed=1)], items) == [0, 1]


def test_a_problem_with_other_numbers_or_operators_is_another_problem():
    pool = [f"Q{left}. What is {left} {sign} 4?" for left in range(100, 200) for sign in "+-*"]
    assert removed([*pool, "What is 1104 + 4?"], ["7) What is 110+4?", "what is 111 * 4"]) == [30, 35]


def test_a_short_item_does_not_remove_the_questions_that_start_like_it():
    pool = [
        "I lost my card abroad, so what now?",
        "Hi, I lost my card. Thanks!",
        "Task: I lost my card",
        *sentences(30),
    ]
    assert removed(pool, ["I lost my card"]) == [1, 2]


def test_a_long_item_is_found_if_most_of_it_is_there_in_any_order():
    parts, others = sentences(10), sentences(30, 120, seed=1)
    pool = [" ".join(parts[::-1]), " ".join(parts[1:]), " ".join(parts[5:]), *others]
    assert removed(pool, [" ".join(parts)]) == [0, 1]
    assert removed(pool, [" ".join(parts)], near=0.95) == [0]


def test_items_are_read_from_nested_fields_and_short_answers_are_not_items():
    questions = sentences(100)
    items = [{"id": "a", "question": text, "choices": ["None of the above", "All of them"]} for text in questions[:20]]
    pool = [f"{text}\nNone of the above" for text in questions]
    assert removed(pool, pa.table({"version": ["2"], "data": [items]})) == list(range(20))


def test_a_column_of_stock_instructions_removes_nothing():
    questions, instructions = sentences(100), sentences(2, seed=1)
    benchmark = pa.table({"instruction": instructions * 10, "input": questions[:20]})
    assert removed([f"{instructions[0]}\n{text}" for text in questions], benchmark) == list(range(20))


@given(st.lists(st.text(max_size=150), min_size=1, max_size=8), st.text(max_size=40), st.text(max_size=40))
def test_any_item_with_a_letter_is_found_on_a_line_of_its_own(items, before, after):
    index = ContainmentIndex(pa.array(items, pa.large_string()), 0.8)
    found = index.confirm(index.search(pa.array([f"{before}\n{item}\n{after}" for item in items], pa.large_string())))
    has_letter = [any(character.isascii() and character.isalnum() for character in item) for item in items]
    assert set(np.flatnonzero(has_letter)) <= set(found.texts)
