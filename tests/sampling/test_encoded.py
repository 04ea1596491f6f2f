"""Encoded partitions are reused from one pass to the next."""

import numpy as np

from coreset.features import embedder
from tests.helpers import pick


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
