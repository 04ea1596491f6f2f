"""The benchmark items that `--exclude-like` finds in wrapped questions, beside plain 8-gram and 13-gram overlap.

python -m benchmarks.decontamination --data FOLDER [--items 3080] [--seed 0]

The benchmark is drawn from banking77's test questions. The pool holds those and all the training questions, each in one
of several wrappings. A training question counts as another row even if it happens to repeat a test question.
"""

import re

import numpy as np
import pyarrow as pa

import coreset
from benchmarks.data import load, parser, print_table
from benchmarks.duplicates import greeting, letter_case, typing_slip

INSTRUCTIONS = (
    "Read the customer's message below, and name the topic that it is about.",
    "You work in a bank's call centre. Reply to this in two sentences, and be polite:",
    "Classify the intent",
    "Which department should handle the following request? Think step by step before you answer.",
)


def instruction(random):
    return INSTRUCTIONS[random.integers(len(INSTRUCTIONS))]


WRAPPINGS = {
    "bare": lambda text, random: text,
    "under an instruction": lambda text, random: f"{instruction(random)}\n\n{text}",
    "within a line": lambda text, random: f"{instruction(random)} {text} Give a short answer.",
    "numbered": lambda text, random: f"Question {random.integers(1, 5_000)}: {text}",
    "ChatML": lambda text, random: (
        f"<|im_start|>system\n{instruction(random)}<|im_end|>\n<|im_start|>user\n{text}<|im_end|>\n"
        "<|im_start|>assistant\nLet me look into that.<|im_end|>"
    ),
    "Llama 2": lambda text, random: f"<s>[INST] <<SYS>>\n{instruction(random)}\n<</SYS>>\n\n{text} [/INST] Sure.</s>",
    "Alpaca": lambda text, random: f"### Instruction:\n{instruction(random)}\n\n### Input:\n{text}\n\n### Response:\n",
    "retyped": lambda text, random: (greeting, letter_case, typing_slip)[random.integers(3)](text, random),
}


def by_coreset(pool, items):
    benchmark = pa.table({"question": items})
    selection = coreset.select(pa.table({"text": pool}), 10, exclude_like=benchmark, encoder="pca", cache=False)
    return np.isin(np.arange(len(pool)), selection.removed["row"])


def by_ngram_overlap(pool, items, length, keep_short_items):
    """Remove a row that shares a run of so many words with an item. A shorter item is sought whole, if at all."""
    runs = {}
    for words in map(words_of, items):
        size = min(length, len(words)) if keep_short_items else length
        runs.setdefault(size, set()).update(ngrams(words, size))
    return np.array(
        [any(not own.isdisjoint(ngrams(words, size)) for size, own in runs.items()) for words in map(words_of, pool)]
    )


def words_of(text):
    return tuple(re.findall(r"\w+", text.lower()))


def ngrams(words, size):
    return (words[start : start + size] for start in range(len(words) - size + 1))


METHODS = {
    "coreset": by_coreset,
    "8-gram": lambda pool, items: by_ngram_overlap(pool, items, 8, keep_short_items=False),
    "13-gram": lambda pool, items: by_ngram_overlap(pool, items, 13, keep_short_items=False),
    "8-gram, short items whole": lambda pool, items: by_ngram_overlap(pool, items, 8, keep_short_items=True),
    "13-gram, short items whole": lambda pool, items: by_ngram_overlap(pool, items, 13, keep_short_items=True),
}


def main():
    command = parser(__doc__)
    command.add_argument("--items", type=int, default=3_080, help="the size of the benchmark")
    command.add_argument("--seed", type=int, default=0)
    arguments = command.parse_args()
    random = np.random.default_rng(arguments.seed)
    items = random.permutation(load(arguments.data, "banking77_test")["text"])[: arguments.items].tolist()
    questions = items + load(arguments.data, "banking77_train")["text"].tolist()
    wrappings = random.choice(list(WRAPPINGS), len(questions))
    pool = [WRAPPINGS[name](text, random) for name, text in zip(wrappings, questions, strict=True)]
    is_item = np.arange(len(pool)) < len(items)

    results = []
    for name, method in METHODS.items():
        is_removed = method(pool, items)
        by_wrapping = {wrapping: is_removed[is_item & (wrappings == wrapping)].mean() for wrapping in WRAPPINGS}
        totals = {"items removed": is_removed[is_item].mean(), "others removed": is_removed[~is_item].mean()}
        results.append({"method": name, **totals, **by_wrapping})
    print_table(results, digits=4)


if __name__ == "__main__":
    main()
