import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from coreset.duplicates.matches import find_contaminated, find_duplicates_in, find_duplicates_of
from tests.duplicates.making import chat, matches_of, sentences, with_copies
from tests.refusals import refused

QUESTIONS = sentences(400)
STOCK = "Let me look into that for you."


def pairs(matches):
    return list(zip(matches.rows.tolist(), matches.sources.tolist(), strict=True))


def test_a_benchmarks_question_is_found_as_one_turn_of_a_chat(small_partitions):
    small_partitions(1)
    texts, truth = with_copies(QUESTIONS, 300)
    openings = sentences(700, seed=1)
    pool = pa.table({"messages": [chat(first, STOCK, text) for first, text in zip(openings, texts, strict=True)]})
    benchmark = pa.table({"n": range(50), "problem": QUESTIONS[:50], "answer": [STOCK, *sentences(49, seed=2)]})
    matches = matches_of(find_contaminated, pool, benchmark)
    assert pairs(matches) == [(row, source) for row, source in enumerate(truth.tolist()) if source < 50]
    assert (matches.similarity[:50] == 1).all()
    assert 0.8 <= matches.similarity.min() < 1


def test_a_benchmark_of_chats_removes_nothing_for_what_all_chats_say():
    def chats(texts):
        return pa.table({"messages": [chat(text, STOCK, "Please explain that step by step.") for text in texts]})

    assert pairs(matches_of(find_contaminated, chats(QUESTIONS), chats(QUESTIONS[5:8]))) == [(5, 0), (6, 1), (7, 2)]


def test_a_benchmarks_own_instruction_hides_no_question():
    benchmark = pa.table({"prompt": [f"{' '.join(sentences(5, seed=3))}\n{text}" for text in QUESTIONS[:30]]})
    assert matches_of(find_contaminated, pa.table({"text": QUESTIONS}), benchmark).rows.tolist() == list(range(30))


def test_a_benchmark_may_have_one_row():
    benchmark = pa.table({"topic": ["cards"], "question": [QUESTIONS[9].lower()]})
    assert pairs(matches_of(find_contaminated, pa.table({"text": QUESTIONS}), benchmark)) == [(9, 0)]


def test_a_duplicate_needs_every_column_and_contamination_only_one():
    answers = sentences(400, seed=1)
    table = pa.table({"question": QUESTIONS, "answer": answers})
    other = pa.table({"Answer": answers[10:20] + sentences(10, seed=2), "Question": QUESTIONS[10:30]})
    assert matches_of(find_contaminated, table, other).rows.tolist() == list(range(10, 30))
    assert pairs(matches_of(find_duplicates_of, table, other)) == [(10 + row, row) for row in range(10)]
    assert pairs(matches_of(find_duplicates_in, table, other)) == [(row, 10 + row) for row in range(10)]


@pytest.mark.parametrize("benchmark", [{"text": ["", None, "N/A"]}, {"id": ["q1", "q2"], "answer": ["A", "B"]}])
def test_a_benchmark_without_items_is_refused(benchmark):
    with refused("--exclude-like would exclude nothing"):
        matches_of(find_contaminated, pa.table({"text": QUESTIONS}), pa.table(benchmark))


def test_embeddings_are_matched_under_another_name():
    vectors = np.random.default_rng(0).normal(size=(300, 32))
    matches = matches_of(find_contaminated, pa.table({"a": list(vectors)}), pa.table({"b": list(vectors[7:9] + 0.01)}))
    assert (matches.basis, pairs(matches)) == ("embeddings", [(7, 0), (8, 1)])


def test_plain_rows_match_if_pandas_joins_them_even_without_the_label(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.integers(30, size=300) / 4, "town": rng.choice([*"abc"], 300)})
    table[:20].to_csv(tmp_path / "other.csv", index=False)
    matches = matches_of(find_duplicates_of, table.assign(y=np.arange(300) % 2), tmp_path / "other.csv", label="y")
    assert matches.rows.tolist() == sorted(set(table.reset_index().merge(table[:20])["index"]))
    assert table.iloc[matches.rows].to_numpy().tolist() == table.iloc[matches.sources].to_numpy().tolist()


def test_tables_with_nothing_in_common_are_refused():
    numbers = pa.table({"size": np.sin(range(50))})
    with refused("the other table has no texts to look for in the table"):
        matches_of(find_contaminated, pa.table({"text": QUESTIONS}), numbers)
    with refused('has nothing that corresponds to the column "size" of'):
        matches_of(find_contaminated, numbers, pa.table({"text": QUESTIONS}))
