import numpy as np
import pyarrow as pa
import pytest

import coreset
from coreset.features.chat import check_roles
from coreset.features.text import chat_turns, extract_texts
from tests.duplicates.making import chat, sentences
from tests.helpers import pick
from tests.refusals import refused

PROMPT = " ".join(sentences(25, seed=9))
QUESTIONS = sentences(300)
CHATS = pa.array(
    [
        [{"role": "system", "content": "Be kind"}, {"role": "User", "content": "Hi"}, {"role": None, "content": "?"}],
        None,
        [{"role": "user", "content": "One"}, None, {"role": "user", "content": "Two"}],
        [],
    ]
)


def chat_table(questions, answers):
    return pa.table({"messages": [chat(*turns, system=PROMPT) for turns in zip(questions, answers, strict=True)]})


def test_a_nested_cell_is_its_values_without_names_roles_or_punctuation():
    chats = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": None}], None, [{"content": "Yo"}]]
    assert extract_texts(pa.array(chats)).to_pylist() == ["Hi\n", "", "Yo"]
    assert extract_texts(pa.array(chats).slice(2)).to_pylist() == ["Yo"]
    assert extract_texts(pa.array([[[1, 2], [3]]])).to_pylist() == ["1\n2\n3"]
    assert extract_texts(pa.array([[("a", "b")]], pa.map_(pa.string(), pa.string()))).to_pylist() == ["a\nb"]


def test_only_the_named_roles_are_read():
    assert extract_texts(CHATS, ["user"]).to_pylist() == ["Hi", "", "One\nTwo", ""]
    assert extract_texts(CHATS.slice(2), ["user"]).to_pylist() == ["One\nTwo", ""]
    assert chat_turns(CHATS, ["system", "user"]).rows.tolist() == [0, 0, 2, 2]


def test_sharegpts_roles_and_contents_in_parts_are_understood():
    sharegpt = pa.array([[{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]])
    in_parts = pa.array([[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]])
    assert extract_texts(sharegpt, ["user"]).to_pylist() == extract_texts(in_parts, ["human"]).to_pylist() == ["Hi"]


def test_a_role_that_never_speaks_is_refused():
    check_roles(["USER"], [CHATS])
    with refused(r'No turn has the role "usr"\. Give --roles any of User, system, user'):
        check_roles(["usr"], [CHATS])
    with refused("needs a column of chats"):
        check_roles(["user"], [pa.array(["Hi"])])


def test_a_shared_prompt_and_a_stock_answer_do_not_change_the_selection(few_components):
    wrapped = chat_table(QUESTIONS, ["Let me look into that."] * 300)
    assert np.array_equal(pick(wrapped, 30).indices, pick(pa.table({"messages": QUESTIONS}), 30).indices)


def test_roles_that_are_not_named_do_not_change_the_selection(few_components):
    table = chat_table(QUESTIONS, sentences(300, seed=1))
    expected = pick(pa.table({"messages": QUESTIONS}), 30).indices
    assert np.array_equal(pick(table, 30, roles="user,system").indices, expected)
    assert not np.array_equal(pick(table, 30).indices, expected)
    with pytest.raises(coreset.CoresetError, match='No turn has the role "usr"'):
        pick(table, 30, roles="usr")


def test_a_model_file_keeps_the_roles_and_none_of_the_prompt(tmp_path, few_components):
    path = tmp_path / "model.safetensors"
    coreset.fit(chat_table(QUESTIONS, sentences(300, seed=1)), roles=["system", "user"], encoder="pca").save(path)
    assert PROMPT[:20].encode() not in path.read_bytes()
    assert coreset.compare(path, chat_table(QUESTIONS, ["No."] * 300)).divergence == pytest.approx(0, abs=1e-3)
