"""Find how the wording of a text column changed.

*Terms* are a text's words, pairs of words, opening and ending. The reference's terms are known only by their counts in
hash buckets, so a model file is enough to detect new ones. *Phrases* are word n-grams that explain a change to the
user, and finding them needs the rows of both datasets.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, combinations, compress
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import bdtrc

from coreset.arrays import BoolArray, IntArray
from coreset.duplicates.lsh import cluster_signatures
from coreset.duplicates.signatures import minhash_texts
from coreset.features.boilerplate import find_boilerplate, remove_boilerplate
from coreset.features.date_parts import is_calendar_word
from coreset.features.embedder import Embedder
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.features.text import SPACELESS_SCRIPTS, extract_texts
from coreset.io.interop import from_numpy
from coreset.options import DEFAULT_SIMILARITY
from coreset.report import Record

if TYPE_CHECKING:
    from scipy.sparse import csc_matrix

Terms = set[str]  # These are the terms of one text.

_TERM_WORD = re.compile(rf"[{SPACELESS_SCRIPTS}]|[^\W\d_{SPACELESS_SCRIPTS}]+")
_MAX_TERM_TEXTS = 8_192
_FLOOD_SHARE = 0.05  # If this share of the texts are duplicates of one, they are a trend, and all of them count.
_END_CHARACTERS = 300  # Terms are read from this many characters at each end of a text.
_END_WORD_COUNTS = (2, 3)  # An opening or an ending has this many words.
_MIN_PAIRED_LETTERS = 4  # Only words of this length are paired.
_MAX_PAIRED_WORDS = 10  # So few are paired that no text can be pieced together from the buckets.
_BUCKETS_PER_TERM = 2  # Too many buckets are then filled to prove that a given term was there.
_MIN_BUCKETS = 4_093
_NOVELTY_EDGES = (0.3, 0.5)  # They go no higher, because two in five unknown words fall into a filled bucket.
_MIN_NOVELTY_WORDS = 4  # A shorter text counts as this long, so that one odd word is not another language.
_NEW_TERM_RATIO = 10  # A new term is at least this many times as common in the current data.
_NEW_TERM_ALPHA = 1e-4  # The binomial test of a new term has a p-value below this.
_MAX_QUOTED_TERMS = 3
_EXTRA_WORD_BONUS = 1.05  # A longer term is quoted if it is nearly as common as a shorter one.

_PHRASE_WORD = rf"[{SPACELESS_SCRIPTS}]|[^\W{SPACELESS_SCRIPTS}]+(?:'\w+)?"
_MAX_PHRASE_TEXTS = 4_096  # Phrases are read from this many texts of each dataset.
_MAX_PHRASE_CHARACTERS = 500  # They are read from this many characters at the start of a text.
_MAX_PHRASE_WORDS = 5
_MIN_PHRASE_TEXTS = 10  # A rarer phrase is not tested.
_FALSE_DISCOVERY_RATE = 0.05
_MAX_PHRASES = 5  # This many phrases that grew are reported, and as many that shrank.
_LONGER_PHRASE_SHARE = 0.9  # A longer phrase is reported instead if it is in this share of the same texts.
_MAX_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 200
_CHARACTERS_BEFORE_PHRASE = 30


def sample_terms(sample: TableSample, source: str, embedder: Embedder) -> list[Terms]:
    """Return the terms of each of a column's texts.

    A cluster of near-duplicates counts once, or its words would pass for a trend.
    """
    cells = sample.take(stratified_rows(len(sample.rows), _MAX_TERM_TEXTS))[source]
    texts = embedder.preprocess(cells)
    first_rows, _ = cluster_signatures(minhash_texts(texts), DEFAULT_SIMILARITY, jobs=1)
    is_first = first_rows == np.arange(len(texts))
    is_flood = np.bincount(first_rows)[first_rows] >= _FLOOD_SHARE * len(texts)
    return [_extract_terms(text.as_py()) for text in compress(texts, is_first | is_flood)]


def _extract_terms(text: str) -> Terms:
    """Numbers and the names of months and days are left out, because every period has its own.

    Pairs are included because a new topic often brings known words together.
    """
    if len(text) > 2 * _END_CHARACTERS:
        text = f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"
    words = [word for word in _TERM_WORD.findall(text.casefold()) if not _is_calendar_word(word)]
    terms = set(words)
    for count in _END_WORD_COUNTS:
        if count < len(words):
            terms.add(" ".join(words[:count]) + " ...")
            terms.add("... " + " ".join(words[-count:]))
    long_words = [word for word in dict.fromkeys(words) if len(word) >= _MIN_PAIRED_LETTERS]
    terms.update(map("+".join, combinations(sorted(long_words[:_MAX_PAIRED_WORDS]), 2)))
    return terms


@lru_cache(16_384)
def _is_calendar_word(word: str) -> bool:
    return is_calendar_word(word)


def count_terms(texts: list[Terms]) -> NDArray[np.int32]:
    """Count the texts that have a term in each hash bucket."""
    counts = Counter(chain.from_iterable(texts))
    bucket_count = max(_MIN_BUCKETS, _BUCKETS_PER_TERM * len(counts) + 1)
    buckets = _hash_terms(counts, bucket_count)
    return np.bincount(buckets, weights=list(counts.values()), minlength=bucket_count).astype(np.int32)


def count_novelty(texts: list[Terms], term_counts: NDArray[np.int32], is_counted: bool) -> IntArray:
    """Count the texts with a low, a middling and a high share of words that no other text in `term_counts` has.

    `is_counted` says that `term_counts` includes these texts themselves.
    """
    words = [[term for term in terms if term.isalnum()] for terms in texts]
    lengths = np.array([len(text_words) for text_words in words], np.int64)
    buckets = _hash_terms(chain.from_iterable(words), len(term_counts))
    is_novel = term_counts[buckets] <= (1 if is_counted else 0)
    text_of_word = np.repeat(np.arange(len(texts)), lengths)
    novel_counts = np.bincount(text_of_word, weights=is_novel, minlength=len(texts))
    novel_shares = novel_counts / np.maximum(lengths, _MIN_NOVELTY_WORDS)
    return np.bincount(np.searchsorted(_NOVELTY_EDGES, novel_shares), minlength=len(_NOVELTY_EDGES) + 1)


def _hash_terms(terms: Iterable[str], bucket_count: int) -> IntArray:
    return np.array([crc32(term.encode()) for term in terms], np.int64) % bucket_count


def find_new_terms(
    texts: list[Terms], reference_counts: NDArray[np.int32], reference_size: int
) -> tuple[list[Terms], float]:
    """Find the terms that are common in these texts and almost absent from the reference's.

    Return the new terms of each text that has any, and the p-value of there being so many such texts. Any sample
    has some new terms, which is why their number needs a test of its own.
    """
    counts = Counter(chain.from_iterable(texts))
    buckets = _hash_terms(counts, len(reference_counts))
    current_counts = np.array(list(counts.values()), np.int64)
    current_share = len(texts) / (len(texts) + reference_size)
    is_new = _is_new_term(current_counts, current_counts + reference_counts[buckets], current_share)
    new_terms = set(compress(counts, is_new))
    new_by_text = [terms & new_terms for terms in texts if terms & new_terms]
    if not new_by_text:
        return [], 1.0
    pooled_counts = reference_counts + np.bincount(buckets, weights=current_counts, minlength=len(reference_counts))
    return new_by_text, _new_terms_p_value(len(new_by_text), pooled_counts.astype(np.int64), current_share)


def _is_new_term(current_counts: IntArray, pooled_counts: IntArray, current_share: float) -> BoolArray:
    """`current_share` is the current data's share of all texts in both datasets."""
    reference_counts = pooled_counts - current_counts
    is_much_commoner = current_counts * (1 - current_share) >= _NEW_TERM_RATIO * reference_counts * current_share
    is_significant = bdtrc(current_counts - 1, pooled_counts, current_share) < _NEW_TERM_ALPHA
    return np.asarray(is_much_commoner & is_significant)


def _new_terms_p_value(text_count: int, pooled_counts: IntArray, current_share: float) -> float:
    """Return the probability of new terms in so many texts, if each term's texts fell to either dataset at random.

    The number of texts is a compound Poisson variable, whose probabilities follow from Panjer's recursion (1981).
    """
    # This is the expected number of new terms that are in each number of texts. The last entry includes any more.
    rates = np.zeros(text_count + 1)
    for pooled, term_count in zip(*np.unique(pooled_counts[pooled_counts > 0], return_counts=True), strict=True):
        current = np.arange(1, pooled + 1)
        binomial = bdtrc(current - 1, pooled, current_share) - bdtrc(current, pooled, current_share)
        is_new = _is_new_term(current, pooled, current_share)
        np.add.at(rates, current.clip(max=text_count), term_count * binomial * is_new)

    probabilities = np.zeros(text_count)
    probabilities[0] = np.exp(-rates.sum())
    for count in range(1, text_count):
        weights = np.arange(1, count + 1) * rates[1 : count + 1]
        probabilities[count] = weights @ probabilities[count - 1 :: -1] / count
    return max(0.0, float(1 - probabilities.sum()))


def quote_commonest_terms(texts: list[Terms]) -> str:
    """Quote a few terms, of which each is the commonest among the texts that lack the earlier ones."""
    quoted: list[str] = []
    while texts and len(quoted) < _MAX_QUOTED_TERMS:
        counts = Counter(chain.from_iterable(texts))
        commonest = max(counts, key=lambda term: (counts[term] * _EXTRA_WORD_BONUS ** term.count(" "), term))
        quoted.append(f'"{commonest[:40]}"')
        texts = [terms for terms in texts if commonest not in terms]
    if texts:
        quoted.append("...")
    return ", ".join(quoted)


@dataclass(frozen=True)
class PhraseFinding(Record):
    """A phrase of a text column that grew or shrank."""

    column: str
    phrase: str
    p_share: float  # This is the share of the reference's rows that have the phrase.
    q_share: float
    examples: list[dict[str, Any]]  # Each has a `row` and a `text`, from the dataset where the phrase is commoner.


def find_changed_phrases(
    column: str, reference: TableSample, current: TableSample, roles: tuple[str, ...] = ()
) -> list[PhraseFinding]:
    """Find the phrases that grew significantly, and then those that shrank, each with the most significant first.

    Both samples hold only the text column. A phrase is given at the greatest length that its texts share.
    """
    reference_texts = extract_texts(reference.cells[0], roles)
    current_texts = extract_texts(current.cells[0], roles)
    boilerplate = np.intersect1d(find_boilerplate(reference_texts), find_boilerplate(current_texts))

    reference_indices = stratified_rows(len(reference_texts), _MAX_PHRASE_TEXTS)
    current_indices = stratified_rows(len(current_texts), _MAX_PHRASE_TEXTS)
    rows = np.concatenate([reference.rows[reference_indices], current.rows[current_indices]])
    texts = pa.concat_arrays(
        [reference_texts.take(from_numpy(reference_indices)), current_texts.take(from_numpy(current_indices))]
    )
    is_current = np.arange(len(texts)) >= len(reference_indices)

    phrases, presence = _extract_phrases(remove_boilerplate(texts, boilerplate))
    if presence is None:
        return []
    findings = []
    for in_group in (is_current, ~is_current):
        for index in _distinctive_phrases(phrases, presence, in_group):
            has_phrase = _has_phrase(presence, index)
            examples = [
                {"row": int(rows[position]), "text": _excerpt(texts[position].as_py(), phrases[index])}
                for position in np.flatnonzero(has_phrase & in_group)[:_MAX_EXAMPLES].tolist()
            ]
            shares = float(has_phrase[~is_current].mean()), float(has_phrase[is_current].mean())
            findings.append(PhraseFinding(column, phrases[index], *shares, examples))
    return findings


def _extract_phrases(texts: pa.LargeStringArray) -> tuple[list[str], "csc_matrix | None"]:
    """Return the phrases, and a binary matrix of shape (texts, phrases), or None if no phrase is in enough texts."""
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(
        token_pattern=_PHRASE_WORD, ngram_range=(1, _MAX_PHRASE_WORDS), min_df=_MIN_PHRASE_TEXTS, binary=True
    )
    try:
        presence = vectorizer.fit_transform(pc.utf8_slice_codeunits(texts, 0, _MAX_PHRASE_CHARACTERS).to_pylist())
    except ValueError:
        return [], None
    return vectorizer.get_feature_names_out().tolist(), presence.tocsc()


def _distinctive_phrases(phrases: list[str], presence: "csc_matrix", in_group: BoolArray) -> list[int]:
    """Choose phrases that are commoner in a group of texts, each of them mostly in texts that the others are not in."""
    candidates = _significant_phrases(presence, in_group)
    chosen: list[int] = []
    is_unexplained = in_group.copy()
    for index in candidates:
        has_phrase = _has_phrase(presence, index) & in_group
        if is_unexplained[has_phrase].mean() > 0.5:
            extensions = np.array([other for other in candidates if phrases[index] in phrases[other]])
            shared_texts = has_phrase.astype(int) @ presence[:, extensions]
            extensions = extensions[shared_texts >= _LONGER_PHRASE_SHARE * has_phrase.sum()]
            chosen.append(max(extensions, key=lambda other: len(phrases[other])))
            is_unexplained &= ~has_phrase
        if len(chosen) == _MAX_PHRASES:
            break
    return chosen


def _significant_phrases(presence: "csc_matrix", in_group: BoolArray) -> list[int]:
    """Apply Fisher's exact test with the Benjamini-Hochberg correction, and list the most significant first."""
    from scipy.stats import false_discovery_control, hypergeom

    counts = np.array([in_group, np.ones_like(in_group)], int) @ presence
    # Many phrases have the same counts, so each distinct pair is tested once.
    (group_counts, total_counts), inverse = np.unique(counts, axis=1, return_inverse=True)
    log_p_values = hypergeom.logsf(group_counts - 1, len(in_group), in_group.sum(), total_counts)[inverse]
    order = np.argsort(log_p_values, kind="stable")
    adjusted = false_discovery_control(np.exp(log_p_values[order]).clip(max=1))
    return list(order[adjusted < _FALSE_DISCOVERY_RATE / 2])  # Growth and shrinkage each get half of the rate.


def _has_phrase(presence: "csc_matrix", index: int) -> BoolArray:
    return np.asarray(presence[:, [index]].toarray()[:, 0] > 0)


def _excerpt(text: str, phrase: str) -> str:
    """Quote the text from shortly before the phrase, because a chat often starts with a long system prompt."""
    text = " ".join(text.split())
    match = re.search(r"\W*".join(map(re.escape, phrase.split())), text, re.IGNORECASE)
    if not match or match.start() <= 2 * _CHARACTERS_BEFORE_PHRASE:
        return text[:_EXAMPLE_CHARACTERS]
    start = match.start() - _CHARACTERS_BEFORE_PHRASE
    return "..." + text[start : start + _EXAMPLE_CHARACTERS]
