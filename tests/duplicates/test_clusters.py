from io import BytesIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from coreset.options import ResourceOptions
from tests.duplicates.making import PERTURBATIONS, chat, clusters_of, sentences, with_copies
from tests.helpers import pick
from tests.refusals import refused

SEEDS = range(3)
PROMPT = " ".join(sentences(20, seed=5))


def labels_of(texts, **options):
    return clusters_of(pa.table({"text": texts}), **options).labels.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_perturbed_texts_join_their_originals_whatever_their_id_and_source(seed):
    texts, truth = with_copies(sentences(600, seed=seed), 400)
    table = pa.table({"id": range(1_000), "text": texts, "source": np.arange(1_000) % 7, "score": np.sin(range(1_000))})
    clusters = clusters_of(table)
    assert (clusters.basis, clusters.columns, clusters.duplicate_count) == ("texts", ["text"], 400)
    assert clusters.labels.tolist() == truth.tolist()


@pytest.mark.parametrize("letters", ["абвгдежзиклмнопрст", "".join(map(chr, range(0x4E00, 0x4F00)))])
def test_other_scripts_are_read_by_character(letters):
    texts, truth = with_copies(sentences(200, letters=letters), 100)
    assert labels_of(texts) == truth.tolist()


def test_typographic_punctuation_and_composed_accents_do_not_count():
    texts = ["It's a \"café\" - isn't it?", "It’s\u00a0a “cafe\u0301” — isn’t it？", *sentences(30)]
    assert labels_of(texts, near=1)[:3] == [0, 0, 1]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_similarity_threshold_can_be_set(seed):
    texts = sentences(100, seed=seed)
    texts += [" ".join(text.split()[:-4] + other.split()[:4]) for text, other in zip(texts, texts[::-1], strict=True)]
    assert len(set(labels_of(texts))) == 200
    assert len(set(labels_of(texts, near=0.4))) < 110


def test_long_documents_with_one_vocabulary_differ_and_an_edited_one_does_not():
    documents = [f"{text} Saved in 2020." for text in sentences(30, words=5_000)]
    assert labels_of([*documents, documents[3][200:].replace("2020", "not 2021")]) == [*range(30), 3]


@pytest.mark.parametrize(
    ("affirmed", "negated", "variant"),
    [
        ("is", "is not", "isn’t"),
        ("can", "cannot", "cant"),
        ("has a", "has no", "HAS NO"),
        ("ist", "ist nicht", "istnicht"),
    ],
)
def test_a_negation_makes_another_text_however_it_is_written(affirmed, negated, variant):
    texts = [f"My new card {words} working in the shops abroad" for words in (affirmed, negated, variant)]
    assert labels_of([*texts, *sentences(30)])[:3] == [0, 1, 1]


@pytest.mark.parametrize("prompt", ["", PROMPT + "\n"])
def test_a_short_text_with_another_word_is_no_duplicate_but_one_with_a_typo_is(prompt):
    commands = [
        *(f"Please turn the kitchen light {state}" for state in ("on", "off", "up", "on Monday")),
        *(f"Could you {verb} the front door of the house?" for verb in ("lock", "unlock", "block up")),
        *(f"I would like to {verb} my monthly limit." for verb in ("increase", "decrease", "greatly increase")),
        *(f"Move my whole account over to plan {plan} today." for plan in "AB"),
        *(f"Has {person} paid for the tickets to the concert?" for person in ("he", "she")),
    ]
    words = [f"{text} {('he', 'she')[row % 2]} {text[::-1]}" for row, text in enumerate(sentences(40, words=4))]
    copies = [change(text) for change in PERTURBATIONS for text in commands]
    labels = labels_of([prompt + text for text in (*commands, *copies, *words)])
    assert labels[: -len(words)] == list(range(len(commands))) * (1 + len(PERTURBATIONS))


def test_empty_texts_are_duplicates_of_nothing():
    assert labels_of([*sentences(40), "", "", None, None, "N/A", "n/a", " ", "!", "!"]) == list(range(49))


@pytest.mark.parametrize("template", ["Where is my order {} today? It has not come yet.", PROMPT + " Ticket {}."])
@pytest.mark.parametrize("others", [0, 500])
def test_texts_of_a_template_with_other_numbers_stay_apart(template, others):
    unrelated = sentences(others, seed=1)  # No typo turns a word of these into another of their words.
    texts, truth = with_copies([template.format(number) for number in range(500)] + unrelated, 200)
    assert labels_of(texts) == truth.tolist()


def test_a_prompt_in_the_text_does_not_count_even_if_it_is_one_of_several():
    texts, truth = with_copies(sentences(600), 300)
    prompts = sentences(3, words=100, seed=7)
    assert labels_of([f"{prompts[row % 3]} {text}" for row, text in enumerate(texts)]) == truth.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_texts_that_differ_in_one_word_make_no_giant_cluster(seed):
    words = sorted(set(sentences(2_000, words=1, seed=seed)))
    alike = [f"Please translate the word {word} for my friend" for word in words]
    others, truth = with_copies(sentences(300, seed=seed), 100)
    table = pa.table({"text": [*others, *alike, alike[0].upper()]})
    assert clusters_of(table).sizes[300:].mean() < 1.1
    clusters = clusters_of(table, near=0.79)  # Below the default, a text may have another word.
    assert 400 < clusters.oversized_rows <= len(alike)
    assert clusters.sizes.max() <= 100
    assert clusters.labels[:400].tolist() == truth.tolist()
    assert clusters.labels[-1] == clusters.labels[400]


def test_a_question_with_many_spellings_is_no_template():
    questions = sentences(8)
    texts = [text[:index] + text[index + 1 :] for index in range(30) for text in questions]
    assert labels_of(texts) == list(range(8)) * 30


def test_a_name_beside_other_columns_merges_no_records():
    names = sentences(300, words=2)
    clusters = clusters_of(
        pa.table({"name": [*names, *names[:50], names[0]], "age": [*range(20, 370), 20] * np.array(0.5)})
    )
    assert clusters.basis == "rows"
    assert clusters.labels.tolist() == [*range(350), 0]


def test_a_products_title_merges_no_sales():
    figures = {f"figure{index}": np.sin(np.arange(900) + index) for index in range(5)}
    assert clusters_of(pa.table({"title": sentences(300, words=7) * 3, **figures})).duplicate_count == 0


def test_a_few_questions_that_each_occur_often_are_still_texts():
    clusters = clusters_of(pa.table({"question": sentences(40) * 10, "rater": np.arange(400) % 7}))
    assert (clusters.basis, clusters.labels.tolist()) == ("texts", list(range(40)) * 10)


@pytest.mark.parametrize("seed", SEEDS)
def test_short_texts_count_when_they_are_all_there_is_or_are_called_text(seed):
    texts, truth = with_copies(sentences(300, words=4, seed=seed), 100)
    table = pa.table({"query": texts, "intent": truth % 3})
    assert clusters_of(table).basis == "rows"
    assert (
        clusters_of(table, label="intent").duplicate_count
        == clusters_of(table, kinds={"query": "text"}).duplicate_count
        > 95
    )
    assert len(set(zip(clusters_of(table, label="intent").labels, truth, strict=True))) < 305


def test_every_text_column_must_be_near():
    passages, questions = sentences(50, words=100), sentences(200, seed=1)
    table = pa.table({"passage": passages * 4 + passages[:1], "question": [*questions, "Hi, " + questions[0]]})
    assert clusters_of(table, kinds={"passage": "text"}).labels.tolist() == [*range(200), 0]


def test_a_chat_is_identified_by_its_questions_unless_roles_are_named():
    texts, truth = with_copies(sentences(300), 200)
    answers = sentences(500, words=30, seed=2)
    table = pa.table({"messages": [chat(*turns, system=PROMPT) for turns in zip(texts, answers, strict=True)]})
    assert clusters_of(table).labels.tolist() == truth.tolist()
    assert clusters_of(table, roles=("assistant",)).duplicate_count == 0


def test_chats_with_one_stock_request_are_identified_by_the_rest():
    texts, truth = with_copies(sentences(300), 200)
    table = pa.table({"messages": [chat("Sum this up for me, please.", system=text) for text in texts]})
    assert clusters_of(table).labels.tolist() == truth.tolist()


def test_plain_rows_are_in_one_cluster_if_pandas_groups_them():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(500), "size": rng.integers(9, size=500), "town": rng.choice([*"abc"], 500)})
    assert clusters_of(table).labels.tolist() == table.groupby(["size", "town"], sort=False).ngroup().tolist()


def test_a_value_too_rare_for_the_sample_still_sets_its_row_apart():
    rare = np.zeros(200_000)
    rare[[0, 2]] = 1, 2
    assert len(clusters_of(pa.table({"side": np.arange(200_000) % 2, "rare": rare})).sizes) == 4


def test_rows_with_nothing_to_match_are_not_duplicates():
    assert clusters_of(pa.table({"id": range(50), "year": [2020] * 50})).duplicate_count == 0


@pytest.mark.parametrize("cluster_spread", [0, 30])
@pytest.mark.parametrize("seed", SEEDS)
def test_embeddings_are_duplicates_if_far_nearer_than_neighbours(cluster_spread, seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(50, 1, (600, 64)) + rng.normal(0, cluster_spread, (6, 64))[np.arange(600) % 6]
    vectors = np.vstack([vectors, vectors[:200] + rng.normal(0, 0.05, (200, 64)), np.zeros((2, 64))])
    clusters = clusters_of(pa.table({"score": np.sin(range(802))}), features=vectors)
    assert clusters.basis == "embeddings"
    assert clusters.labels.tolist() == [*range(600), *range(200), 600, 601]


def picture(seed, side=32, image_format="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    content = BytesIO()
    Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC).save(content, image_format)
    return content.getvalue()


def test_an_image_that_was_resized_and_saved_again_is_a_duplicate_unless_its_caption_differs():
    images = [*map(picture, range(60)), *(picture(seed, 80, "JPEG") for seed in range(20))]
    clusters = clusters_of(pa.table({"image": images, "caption": sentences(70) + sentences(20)[10:]}), embed="pixels")
    assert (clusters.basis, clusters.labels.tolist()) == ("images", [*range(70), *range(10, 20)])


@pytest.mark.parametrize("seed", SEEDS)
def test_clusters_depend_on_neither_jobs_nor_partitions_nor_the_order_of_rows(small_partitions, seed):
    texts = sentences(1_500, words=5, letters="abc", seed=seed)  # The search misses some pairs of such similar texts.
    expected = np.array(labels_of(texts, near=0.7))
    assert 100 < expected.max() < 1_450
    small_partitions(1)
    assert labels_of(texts, near=0.7, resources=ResourceOptions(jobs=3, memory="50GB")) == expected.tolist()
    assert pd.factorize(np.array(labels_of(texts[::-1], near=0.7))[::-1])[0].tolist() == expected.tolist()


def test_too_little_memory_is_refused():
    with refused("--memory"):
        labels_of(sentences(100), resources=ResourceOptions(memory="20MB"))


@pytest.mark.parametrize(
    "variants",
    [
        ["17 + 4", "17 - 4", "17 * 4", "17 / 4", "17 × 4", "17 ÷ 4", "17 ^ 4"],
        ["at 5", "at -5", "at +5", "at 5%", "at £5", "at €5"],
        ["x < y", "x <= y", "x > y", "x == y", "x != y", "x ≤ y"],
        ["(2 + 3) * 4", "2 + 3 * 4", "2 + (3 * 4)"],
        ["😀", "😡"],
    ],
)
@pytest.mark.parametrize("words", [6, 200])
def test_texts_that_differ_in_an_operator_or_a_sign_stay_apart(variants, words):
    texts = [f"{text} {variant} then" for text in sentences(60, words) for variant in variants]
    assert labels_of([*texts, *map(str.upper, texts)]) == list(range(len(texts))) * 2


@pytest.mark.parametrize(
    ("name", "options"), [("mood", {"label": "mood"}), ("mood", {"stratify": "mood"}), ("label", {})]
)
def test_unique_loses_no_class(name, options):
    texts = [f"{text} is {word}good" for text in sentences(50) for word in ("", "not ")]
    table = pd.DataFrame({"text": texts * 2, name: ["glad", "sad"] * 100})
    assert sorted(pick(table, 100, unique=True, **options).rows["text"]) == sorted(texts)


def test_a_chats_short_answer_is_its_label():
    chats = [
        chat(f"{text} is {word}good", answer)
        for text in sentences(50)
        for word, answer in (("", "Yes"), ("not ", "No"))
    ]
    assert clusters_of(pa.table({"messages": chats * 2})).labels.tolist() == list(range(100)) * 2


def test_one_question_about_different_images_is_no_duplicate():
    table = pa.table(
        {"messages": [chat(text) for text in sentences(50) * 3], "images": [[f"{row % 100}.png"] for row in range(150)]}
    )
    assert clusters_of(table).labels.tolist() == [*range(100), *range(50)]
