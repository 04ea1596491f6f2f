"""Encoded partitions are reused from one pass to the next."""

import errno

import numpy as np
import pytest

from coreset.features import embedder
from coreset.runtime.spill import SpillFile
from coreset.sampling.encoded import BatchEncoder
from tests.helpers import mixed_table, pick


def test_text_that_memory_cannot_hold_is_encoded_once_and_gives_the_same_rows(small_partitions, monkeypatch):
    small_partitions(60_000)
    vocabulary = np.char.add("w", np.arange(400).astype(str))
    texts = [" ".join(words) for words in np.random.default_rng(0).choice(vocabulary, (1_500, 8))]
    expected = pick(texts, 50).indices
    batch_sizes, encode = [], embedder.tfidf_matrix

    def encode_and_count(cells, idf):
        batch_sizes.append(len(cells))
        return encode(cells, idf)

    monkeypatch.setattr("coreset.dataset.partitions._MAX_CACHED_BYTES", 200_000)
    monkeypatch.setattr(embedder, "tfidf_matrix", encode_and_count)
    assert pick(texts, 50).indices.tolist() == expected.tolist()
    assert sum(size for size in batch_sizes if size < 1_500) == 1_500  # Fitting the model encodes all rows at once.


@pytest.mark.parametrize("disk", ["has room", "is too small", "fills up"])
def test_a_table_that_memory_cannot_hold_gives_the_same_rows_whatever_the_disk(small_partitions, monkeypatch, disk):
    small_partitions(2_000)
    table = mixed_table(1_500)
    expected = pick(table, 50, label="kind").indices
    starts, encode, pad = [], BatchEncoder.encode, SpillFile._pad

    def encode_and_count(encoder, batch, start):
        starts.append(start)
        return encode(encoder, batch, start)

    def pad_until_full(file, alignment):
        if len(starts) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return pad(file, alignment)

    monkeypatch.setattr("coreset.dataset.partitions._MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(BatchEncoder, "encode", encode_and_count)
    if disk == "is too small":
        monkeypatch.setattr("coreset.runtime.spill._MAX_SPILL_BYTES", 0)
    if disk == "fills up":
        monkeypatch.setattr(SpillFile, "_pad", pad_until_full)
    assert pick(table, 50, label="kind").indices.tolist() == expected.tolist()
    assert (starts.count(0) == 1) == (disk == "has room")
