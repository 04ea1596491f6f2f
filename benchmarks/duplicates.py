"""Near-duplicates found, different questions merged, and the time, beside datasketch and semhash.

python -m benchmarks.duplicates --data FOLDER [--rows 100000] [--tools coreset datasketch=0.65 semhash]
python -m benchmarks.duplicates --data FOLDER commands|drift
"""

import codecs
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import coreset
from benchmarks.data import load, parser, print_table
from coreset.duplicates.clusters import find_clusters
from coreset.duplicates.columns import DuplicateCriteria, infer_content
from coreset.duplicates.linkage import link_duplicates
from coreset.features.columns import resolve_column_spec
from coreset.options import DEFAULT_SIMILARITY, ColumnOptions, ResourceOptions
from coreset.runtime.context import EmbeddingRuntime
from coreset.sources import open_table

GREETINGS = ("Hi, {}", "Hello, {}", "Hey there! {}", "Good morning. {}", "{} Thanks!", "{} Thank you.")
WANTED_RECALL = 0.99
COPIED_SHARE = 0.3
CHOSEN, DRAWS = 1_000, 20


def greeting(text, random):
    return GREETINGS[random.integers(len(GREETINGS))].format(text)


def letter_case(text, random):
    return (str.lower, str.upper, str.title)[random.integers(3)](text)


def spacing(text, random):
    words = text.split()
    gaps = random.choice([" ", "  ", ""], len(words), p=[0.7, 0.2, 0.1])
    return "".join(word + gap for word, gap in zip(words, gaps, strict=True))


def typing_slip(text, random):
    """A character lost, added or replaced, or two swapped."""
    at, letter = random.integers(len(text) - 1), chr(ord("a") + random.integers(26))
    first, second = text[at : at + 2]
    slips = (second, letter + first + second, letter + second, second + first)
    return text[:at] + slips[random.integers(len(slips))] + text[at + 2 :]


CHANGES = (greeting, letter_case, spacing, typing_slip)


def with_copies(originals, count, random):
    """The originals and then the copies, which take the changes in turn; and each copy's original."""
    sources = random.integers(len(originals), size=count)
    copies = [CHANGES[place % len(CHANGES)](originals[source], random) for place, source in enumerate(sources)]
    return originals + copies, sources


def spliced(questions, count, random):
    """Different short texts, each of a run of four words from each of three questions."""
    runs = [" ".join(words[at : at + 4]) for words in map(str.split, questions) for at in range(len(words) - 3)]
    runs = list(dict.fromkeys(runs))
    return [" ".join(runs[run] for run in row) for row in random.integers(len(runs), size=(count, 3))]


def criteria_for(table, near):
    return DuplicateCriteria(resolve_column_spec(table, ColumnOptions(), None, set()), EmbeddingRuntime(), near)


def by_coreset(path, threshold, arguments):
    table = open_table(path)
    criteria = criteria_for(table, threshold)
    content = infer_content(table, criteria.column_spec)
    return find_clusters(content, criteria, ResourceOptions(1, arguments.memory)).labels


def by_coreset_for_split(path, threshold, arguments):
    table = open_table(path)
    criteria = criteria_for(table, threshold)
    content = infer_content(table, criteria.column_spec)
    return link_duplicates(content, criteria, ResourceOptions(1, arguments.memory), table.row_count * 4 // 5).labels


def by_datasketch(path, threshold, _):
    """The same runs of three letters. A candidate counts if the signatures agree as far as the threshold."""
    from datasketch import MinHash, MinHashLSH

    letters = (re.sub(r"[\W_]", "", text.lower()).encode() for text in texts_in(path))
    runs = ({text[at : at + 3] for at in range(len(text) - 2)} for text in letters)
    index, signatures, pairs = MinHashLSH(threshold, weights=(0.2, 0.8)), [], []
    for row, signature in enumerate(MinHash.generator(runs)):
        pairs += [(row, other) for other in index.query(signature) if signature.jaccard(signatures[other]) >= threshold]
        index.insert(row, signature)
        signatures.append(signature)
    return linked(pairs, len(signatures))


def by_semhash(path, threshold, arguments):
    """All the pairs that `self_deduplicate` looks up are linked, which finds more copies than its own groups hold."""
    from model2vec import StaticModel
    from semhash import SemHash

    texts = texts_in(path)
    model = StaticModel.from_pretrained(arguments.encoder)
    index = SemHash.from_records(texts, model=model).index
    neighbours = [others for others, _ in index.query_threshold(index.vectors, threshold)]
    places = {records[0]["text"]: place for place, records in enumerate(index.items)}
    rows = np.repeat(np.arange(len(places)), list(map(len, neighbours)))
    families = linked(np.column_stack([rows, np.concatenate(neighbours)]), len(places))
    return families[[places[text] for text in texts]]


TOOLS = {
    "coreset": (by_coreset, [DEFAULT_SIMILARITY]),
    "coreset-split": (by_coreset_for_split, [DEFAULT_SIMILARITY]),
    "datasketch": (by_datasketch, [0.7, 0.65, 0.6]),
    "semhash": (by_semhash, [0.9, 0.8]),
}


def texts_in(path):
    return pq.read_table(path)["text"].to_pylist()


def linked(pairs, count):
    rows, others = np.array(pairs).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(rows)), (rows, others)), (count, count)))[1]


def run_tool(name, *arguments):
    """The families, the processor's seconds and the peak megabytes, of a process that does nothing else."""
    start = time.process_time()
    families = TOOLS[name][0](*arguments)
    return families, time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def trial(name, threshold, path, sources, arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        families, seconds, peak = process.submit(run_tool, name, path, threshold, arguments).result()
    originals, copies = np.split(families, [len(families) - len(sources)])
    is_found = copies == originals[sources]
    shares = {change.__name__: is_found[place :: len(CHANGES)].mean() for place, change in enumerate(CHANGES)}
    return {
        "tool": name,
        "threshold": threshold,
        "found": is_found.mean(),
        **shares,
        "merged": 1 - len(np.unique(originals)) / len(originals),
        "largest": int(np.bincount(originals).max()),
        "seconds": seconds,
        "peak MB": peak,
    }


def trials(texts, sources, arguments):
    """Unless it is given one, each tool lowers its threshold until it finds the wanted share of the copies."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "texts.parquet"
        pq.write_table(pa.table({"text": texts}), path)
        for name, _, given in (tool.partition("=") for tool in arguments.tools):
            for threshold in [float(given)] if given else TOOLS[name][1]:
                yield (result := trial(name, threshold, path, sources, arguments))
                if result["found"] >= WANTED_RECALL:
                    break


def commands(questions, random):
    """What `split`, `--unique` and `--exclude-like` make of chats that ask the questions and as many changed copies."""
    texts, sources = with_copies(questions, len(questions), random)
    asked, half = np.concatenate([np.arange(len(questions)), sources]), len(questions) // 2
    chats = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}] for text in texts]
    pool, benchmark = pa.table({"messages": chats}), pa.table({"problem": questions[:half]})
    for find_copies in (None, False):
        options = {"cache": False, "find_copies": find_copies}
        parts = coreset.split(pool, **options)
        chosen = coreset.select(pool, CHOSEN, encoder="pca", unique=find_copies is None, cache=False)
        yield {
            "copies": "ignored" if find_copies is False else "found",
            "test rows leaked": np.isin(asked[parts.test], asked[parts.train]).mean(),
            "distinct chosen": len(set(asked[chosen.indices])) / CHOSEN,
        }
    removed = coreset.select(pool, CHOSEN, encoder="pca", cache=False, exclude_like=benchmark).removed["row"]
    is_removed, is_copy = np.isin(np.arange(len(texts)), removed), np.arange(len(texts)) >= len(questions)
    yield {
        "copies let through": 1 - is_removed[is_copy & (asked < half)].mean(),
        "others removed": is_removed[asked >= half].mean(),
    }


def drift(table, random):
    """How often 5,000 questions and a changed sample of others are called drift, by the size of that sample."""
    found = {}
    for _ in range(DRAWS):
        table = table.sample(frac=1, random_state=random)
        topics = random.permutation(table["category"].unique())[:8]
        usual = table["text"][~table["category"].isin(topics)].tolist()
        model = coreset.fit(pa.table({"text": usual[:5_000]}), encoder="pca", cache=False)
        for size in (500, 2_000):
            for name, texts in changed_samples(usual[5_000:][:size], table, topics).items():
                is_drift = coreset.compare(model, pa.table({"text": texts})).drift
                found.setdefault(name, {"Q": name, "500": 0, "2,000": 0})[f"{size:,}"] += is_drift
    return list(found.values())


def changed_samples(texts, table, topics):
    """ROT13 stands for another language: its words are as varied, and unknown."""
    tenth, twentieth = len(texts) // 10, len(texts) // 20
    samples = {
        "unchanged": texts,
        "stock opening": [f"I have a question. {text}" for text in texts[:tenth]] + texts[tenth:],
        "another language": [codecs.encode(text, "rot13") for text in texts[:twentieth]] + texts[twentieth:],
    }
    for count in (2, 8):
        new = table["text"][table["category"].isin(topics[:count])].tolist()[:tenth]
        samples[f"{count} new topics"] = new + texts[len(new) :]
    return samples


def main():
    command = parser(__doc__)
    command.add_argument("part", nargs="?", default="tools", choices=["tools", "commands", "drift"])
    command.add_argument("--rows", type=int, help="so many spliced texts, in place of banking77's questions")
    command.add_argument("--tools", nargs="+", default=list(TOOLS), metavar="NAME[=THRESHOLD]")
    command.add_argument("--memory", default="800MB", help="for coreset")
    command.add_argument("--encoder", default="minishlab/potion-base-8M", help="for semhash")
    arguments, random = command.parse_args(), np.random.default_rng(0)
    questions = load(arguments.data, "banking77_train")["text"].sample(frac=1, random_state=0).tolist()
    if arguments.part == "commands":
        *splits, exclusion = commands(questions, random)
        print_table(splits, digits=4)
        print_table([exclusion], digits=4)
        return
    if arguments.part == "drift":
        print_table(drift(load(arguments.data, "banking77_train"), random))
        return
    if arguments.rows:
        count = int(COPIED_SHARE * arguments.rows)
        texts, sources = with_copies(spliced(questions, arguments.rows - count, random), count, random)
    else:
        texts, sources = with_copies(questions, len(questions), random)
    print_table(list(trials(texts, sources, arguments)), digits=4)


if __name__ == "__main__":
    main()
