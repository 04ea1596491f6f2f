import numpy as np
import pyarrow as pa
import pytest

import coreset
from tests.duplicates.making import chat, sentences
from tests.helpers import pick

PROMPT = " ".join(sentences(25, seed=9))
QUESTIONS = sentences(300)


def chats(questions, answers):
    return pa.table({"messages": [chat(*turns, system=PROMPT) for turns in zip(questions, answers, strict=True)]})


def test_a_shared_prompt_and_a_stock_answer_change_no_choice():
    wrapped = chats(QUESTIONS, ["Let me look into that."] * 300)
    assert np.array_equal(pick(wrapped, 30).indices, pick(pa.table({"messages": QUESTIONS}), 30).indices)


def test_roles_that_are_not_named_change_no_choice():
    table = chats(QUESTIONS, sentences(300, seed=1))
    expected = pick(pa.table({"messages": QUESTIONS}), 30).indices
    assert np.array_equal(pick(table, 30, roles="user,system").indices, expected)
    assert not np.array_equal(pick(table, 30).indices, expected)
    with pytest.raises(coreset.CoresetError, match='No turn has the role "usr"'):
        pick(table, 30, roles="usr")


def test_a_model_file_keeps_the_roles_and_none_of_the_prompt(tmp_path):
    path = tmp_path / "model.safetensors"
    coreset.fit(chats(QUESTIONS, sentences(300, seed=1)), roles=["system", "user"], encoder="pca").save(path)
    assert PROMPT[:20].encode() not in path.read_bytes()
    assert coreset.compare(path, chats(QUESTIONS, ["No."] * 300)).divergence == pytest.approx(0, abs=1e-3)
