import json

import pyarrow as pa
import pytest

from coreset.features.chat import read_turns
from coreset.features.text import extract_texts
from coreset.sources import open_table

OPENAI = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Why?"},
    {"role": "assistant", "content": "Because."},
]
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
WITH_PARTS = [OPENAI[0], {"role": "user", "content": [{"type": "text", "text": "Why?"}, IMAGE]}, OPENAI[2]]
CALL = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "look", "arguments": "{}"}}]}
FORMATS = {
    "OpenAI": OPENAI,
    "content parts": WITH_PARTS,
    "tools": [*OPENAI[:2], CALL, {"role": "tool", "content": "42"}, OPENAI[2]],
    "ShareGPT": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "Because."}],
    "Gemini": [{"parts": [{"text": "Why?"}]}, {"role": "model", "parts": [{"text": "Because."}]}],
    "Anthropic": "Be kind.\n\nHuman: Why?\n\nAssistant: Because.",
    "ChatML": "".join(f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in OPENAI),
    "Llama 2": "<s>[INST] <<SYS>>\nBe kind.\n<</SYS>>\n\nWhy? [/INST] Because.</s>",
    "Llama 3": "".join(
        f"<|start_header_id|>{turn['role']}<|end_header_id|>\n\n{turn['content']}<|eot_id|>" for turn in OPENAI
    ),
    "Alpaca": "Be kind.\n\n### Instruction:\nWhy?\n\n### Response:\nBecause.",
    "JSON text": json.dumps(WITH_PARTS),
    "a request as JSON text": json.dumps({"model": "m", "messages": OPENAI}),
    "Python's notation": repr(OPENAI),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_request_and_answer(name, write):
    table = open_table(write(json.dumps({"chat": FORMATS[name]}) + '\n{"chat": null}\n', "chats.jsonl"))
    cells = next(table.batches(2))["chat"]
    assert extract_texts(cells, ["user"]).to_pylist() == ["Why?", ""]
    assert extract_texts(cells, ["assistant"])[0].as_py().strip() == "Because."


def test_an_image_is_an_attachment_and_no_part_of_the_text():
    turns = read_turns(pa.array(["Hello", json.dumps(WITH_PARTS)]))
    assert turns.attachments == [(1, "https://example.com/a.png")]
    assert turns.texts.to_pylist() == ["Be kind.", "Why?", "Because."]


def test_other_text_is_no_chat_and_is_kept_whole():
    texts = ['[{"size": 3}]', '{"role": "cook"', "Login failed.\nUser: ann", "[{'a': " + "[" * 5_000]
    assert not len(read_turns(pa.array(texts)).rows)
    assert extract_texts(pa.array([FORMATS["ChatML"], *texts]), ["user"]).to_pylist() == ["Why?", *texts]
