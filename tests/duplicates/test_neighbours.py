import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import connected_components

from coreset.duplicates.lsh import Index, link_families
from coreset.duplicates.signatures import fit_grid, sketch_texts
from coreset.duplicates.similarity import similarity
from tests.duplicates.making import sentences, with_copies


def sketched(texts):
    return sketch_texts(pa.array(texts, pa.large_string()))


def every_pair(these, those):
    rows, others = range(len(these.slots)), range(len(those.slots))
    return np.array([[similarity(these, row, those, other) for other in others] for row in rows])


def trigrams(text):
    letters = "".join(filter(str.isalnum, text.lower()))
    return {letters[place : place + 3] for place in range(len(letters) - 2)}


def test_similarity_is_close_to_jaccards_for_texts_of_like_length():
    texts, endings = sentences(100, words=20), sentences(100, words=5, seed=1)
    others = [" ".join(text.split()[:15] + ending.split()) for text, ending in zip(texts, endings, strict=True)]
    exact = [len(a & b) / len(a | b) for a, b in zip(map(trigrams, texts), map(trigrams, others), strict=True)]
    errors = np.diag(every_pair(sketched(texts), sketched(others))) - exact
    assert abs(errors.mean()) < 0.03
    assert errors.std() < 0.04


def test_similarity_of_vectors_falls_with_their_distance_as_a_share_of_the_usual_one():
    corners = np.eye(64, dtype=np.float32) * 100  # each is 141 from every other
    grid = fit_grid(corners)
    moved = corners + np.roll(corners, 1, axis=0) * 0.141
    assert abs(np.diag(every_pair(grid.sketch(corners), grid.sketch(moved))).mean() - 0.9) < 0.02


def test_families_are_those_of_comparing_every_pair():
    sketches = sketched(with_copies(with_copies(sentences(80), 80)[0], 80)[0])
    labels = connected_components(every_pair(sketches, sketches) >= 0.8)[1]
    assert link_families(sketches, 0.8, jobs=1)[0].tolist() == np.unique(labels, return_index=True)[1][labels].tolist()


def test_an_index_gives_the_nearest_of_all():
    texts = with_copies(with_copies(sentences(60), 60)[0], 100)[0]
    known, asked = sketched(texts[:120]), sketched(texts[120:])
    exact, found = every_pair(asked, known), Index(known).nearest(asked)
    assert found.similarity.tolist() == exact.max(axis=1).tolist() == exact[np.arange(100), found.rows].tolist()
