import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import coreset
from coreset.io.derived import MAX_TAGS, MultiLabelTable, with_column
from coreset.io.write import Output, write_rows
from coreset.sources import open_table, with_vectors
from tests.helpers import pick
from tests.refusals import refused

SEEDS = range(3)
COUNTS = {"billing": 600, "login": 300, "mobile": 120, "refund": 40, "legal": 20, "fraud": 10}


def make_tickets(seed):
    rng = np.random.default_rng(seed)
    has_tag = {tag: rng.permutation(1_000) < count for tag, count in COUNTS.items()}
    tags = [[tag for tag in COUNTS if has_tag[tag][row]] for row in range(1_000)]
    return pd.DataFrame({"minutes": rng.gamma(3, 9, 1_000).round(2), "tags": tags})


@pytest.fixture(scope="module")
def tickets():
    return make_tickets(0)


def counts_in(tickets, rows):
    return [sum(tag in tags for tags in tickets["tags"].iloc[rows]) for tag in COUNTS]


def added_columns(lists, data_type=None):
    table = MultiLabelTable(open_table(pa.table({"t": pa.array(lists, data_type)})), "t")
    return table.take(np.arange(len(lists)), table.schema.names[1:]).to_pydict()


@pytest.mark.parametrize("data_type", [pa.list_(pa.string()), pa.large_list(pa.dictionary(pa.int32(), pa.string()))])
def test_repeats_gaps_and_spaces_make_no_tags_of_their_own(data_type):
    assert added_columns([["b", "b", "b", " a"], None, [None, "a", ""], []], data_type) == {
        "rarest of t": ["b", "", "a", ""],
        "t=a": [True, False, True, False],
        "t=b": [True, False, False, False],
    }


def test_numbers_are_tags_unless_they_are_a_flag_for_each_position():
    assert added_columns([[7], [0, 7]]) == {"rarest of t": ["7", "0"], "t=7": [True, True], "t=0": [False, True]}
    assert added_columns([[0, 1, 1], None, [0, 0, 1]]) == {
        "rarest of t": ["1", "", "2"],
        "t=2": [True, False, True],
        "t=1": [True, False, False],
    }


def test_any_run_of_rows_and_columns_agrees_with_the_lists(tickets):
    table = pickle.loads(pickle.dumps(MultiLabelTable(open_table(tickets), "tags")))
    read = pa.concat_tables(table.batches(77, 13, ["tags=legal", "minutes"])).to_pydict()
    expected = tickets[13:]
    assert read == {"tags=legal": ["legal" in tags for tags in expected["tags"]], "minutes": list(expected["minutes"])}


def test_past_the_limit_the_most_frequent_tags_are_kept_and_a_note_says_so():
    lists = [[f"tag{number}" for number in range(count)] for count in range(MAX_TAGS + 10)]
    table = MultiLabelTable(open_table(pa.table({"t": lists})), "t")
    assert table.tags == lists[MAX_TAGS]
    assert f"has {MAX_TAGS + 9} tags" in table.notes[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_select_and_split_keep_every_tags_share(seed):
    tickets = make_tickets(seed)
    counts = np.array(list(COUNTS.values()))
    assert counts_in(tickets, pick(tickets, 100, label="tags", seed=seed).indices) == pytest.approx(counts / 10, abs=1)
    assert counts_in(tickets, coreset.split(tickets, 200, label="tags", seed=seed).test) == pytest.approx(
        counts / 5, abs=1
    )


def test_every_source_gives_the_same_rows_and_no_added_column_is_written(tickets, write, tmp_path):
    lines = [json.dumps(row) for row in tickets.to_dict("records")]
    parquet.write_table(pa.Table.from_pandas(tickets), tmp_path / "tickets.parquet")
    sources = [write("\n".join(lines), "tickets.jsonl"), tmp_path / "tickets.parquet", pl.from_pandas(tickets), tickets]
    chosen = [pick(source, 50, label="tags") for source in sources]
    chosen.append(pick(tickets[["minutes"]], 50, label=list(map(set, tickets["tags"]))))
    assert all(np.array_equal(selection.indices, chosen[0].indices) for selection in chosen)
    chosen[0].write(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text().splitlines() == [lines[row] for row in chosen[0].indices]
    assert list(chosen[3].rows) == ["minutes", "tags"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_minimum_per_class_lifts_the_rare_tags(seed):
    tickets = make_tickets(seed)
    assert min(counts_in(tickets, pick(tickets, 100, label="tags", seed=seed, min_per_class=8).indices)) >= 8


@pytest.mark.parametrize("seed", SEEDS)
def test_compare_reads_the_lists_as_text_and_evaluate_refuses_them(seed):
    tickets = make_tickets(seed)
    changed = tickets.assign(tags=[[*tags, "fraud"] for tags in tickets["tags"]])
    assert not coreset.compare(tickets, tickets, label="tags", encoder="pca").drift
    assert coreset.compare(tickets, changed, label="tags", encoder="pca").drift
    with refused("one value per row"):
        coreset.evaluate(tickets, label="tags")


def test_joined_columns_are_read_and_never_written(write, read, tmp_path):
    rows = np.array([0, 2])
    np.save(tmp_path / "vectors.npy", np.arange(6.0).reshape(3, 2))
    original = open_table(write("a\n1\n2\n3\n"))
    table = with_vectors(with_column(original, "label", ["x", "y", "z"]), "features", tmp_path / "vectors.npy")
    assert read(table) == {"a": ["1", "2", "3"], "label": ["x", "y", "z"], "features": [[0, 1], [2, 3], [4, 5]]}
    assert table.take(rows, ["label"]).to_pydict() == {"label": ["x", "z"]}
    assert next(table.batches(1, 2, ["features", "a"])).to_pydict() == {"features": [[4, 5]], "a": ["3"]}
    assert table.subset(rows).to_pydict() == {"a": [1, 3]}
    assert table.fingerprint() != original.fingerprint()
    write_rows(table, rows, Output(tmp_path / "out.csv"))
    assert (tmp_path / "out.csv").read_text() == "a\n1\n3\n"
    with refused("has 2 rows, but"):
        with_column(original, "label", np.zeros(2))
