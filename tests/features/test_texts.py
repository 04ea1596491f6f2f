import pyarrow as pa

from coreset.features.text import chat_turns, check_roles, extract_texts
from tests.refusals import refused

CHATS = pa.array(
    [
        [{"role": "system", "content": "Be kind"}, {"role": "User", "content": "Hi"}, {"role": None, "content": "?"}],
        None,
        [{"role": "user", "content": "One"}, None, {"role": "user", "content": "Two"}],
        [],
    ]
)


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
    with refused(r'No turn has the role "usr"\. --roles takes User, system, user'):
        check_roles(["usr"], [CHATS])
    with refused("needs a column of chats"):
        check_roles(["user"], [pa.array(["Hi"])])
