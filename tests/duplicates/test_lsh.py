import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse.csgraph import connected_components

from coreset.duplicates.lsh import LshIndex, cluster_signatures
from coreset.duplicates.signatures import RandomGrid, minhash_texts, similarity
from tests.duplicates.making import sentences, with_copies

pytestmark = pytest.mark.parametrize("seed", range(3))


def signatures_of(texts):
    return minhash_texts(pa.array(texts, pa.large_string()))


def pairwise_similarity(left, right):
    rows, others = range(len(left.slots)), range(len(right.slots))
    return np.array([[similarity(left, row, right, other) for other in others] for row in rows])


def trigrams(text):
    letters = "".join(filter(str.isalnum, text.lower()))
    return {letters[start : start + 3] for start in range(len(letters) - 2)}


def test_similarity_is_close_to_jaccards_for_texts_of_like_length(seed):
    texts, endings = sentences(100, words=20, seed=seed), sentences(100, words=5, seed=seed + 100)
    others = [" ".join(text.split()[:15] + ending.split()) for text, ending in zip(texts, endings, strict=True)]
    exact = [len(a & b) / len(a | b) for a, b in zip(map(trigrams, texts), map(trigrams, others), strict=True)]
    errors = np.diag(pairwise_similarity(signatures_of(texts), signatures_of(others))) - exact
    assert abs(errors.mean()) < 0.03
    assert errors.std() < 0.04


def test_similarity_of_vectors_falls_with_their_distance_as_a_share_of_the_usual_one(seed):
    rotation, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(64, 64)))
    corners = rotation.astype(np.float32) * 100  # Each is 141 from every other.
    grid = RandomGrid.fit(corners)
    moved = corners + np.roll(corners, 1, axis=0) * 0.141
    assert abs(np.diag(pairwise_similarity(grid.hash_vectors(corners), grid.hash_vectors(moved))).mean() - 0.9) < 0.02


def test_clusters_are_those_of_comparing_every_pair(seed):
    signatures = signatures_of(with_copies(with_copies(sentences(80, seed=seed), 80)[0], 80)[0])
    labels = connected_components(pairwise_similarity(signatures, signatures) >= 0.8)[1]
    assert (
        cluster_signatures(signatures, 0.8, jobs=1)[0].tolist()
        == np.unique(labels, return_index=True)[1][labels].tolist()
    )


def test_an_index_gives_the_nearest_of_all(seed):
    texts = with_copies(with_copies(sentences(60, seed=seed), 60)[0], 100)[0]
    indexed, queries = signatures_of(texts[:120]), signatures_of(texts[120:])
    exact, nearest = pairwise_similarity(queries, indexed), LshIndex(indexed).nearest(queries)
    assert nearest.similarity.tolist() == exact.max(axis=1).tolist() == exact[np.arange(100), nearest.rows].tolist()


def test_hashing_many_texts_makes_no_copy_of_them_all(seed):
    texts = pa.array([f"{seed} {row} " + "a long text " * 1_000 for row in range(2_000)], pa.large_string())
    minhash_texts(texts[:1])  # This loads the kernel.
    tracemalloc.start()
    signatures = minhash_texts(texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < texts.nbytes / 4
    assert np.array_equal(signatures.slots[-1], minhash_texts(texts[-1:]).slots[0])
