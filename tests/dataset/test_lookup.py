"""How kept and excluded rows are found: by content, by index, by number or by mask."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.helpers import mixed_table, pick
from tests.refusals import refused

TABLE = mixed_table(4_000)
ORDERS = TABLE[:200].assign(order=np.random.default_rng(0).permutation(200))


def test_an_earlier_subset_is_found_after_it_was_labelled_and_the_dataset_grew(tmp_path):
    dataset = pd.concat([TABLE[:500]] * 3, ignore_index=True).assign(note="")
    earlier = pd.concat([dataset[:40], dataset[:5]]).sample(frac=1, random_state=0).assign(note="seen", answer="yes")
    earlier.rename(columns=str.upper).to_csv(tmp_path / "done.csv", index=False, sep=";", decimal=",")
    grown = pd.concat([TABLE[500:900].assign(note=""), dataset], ignore_index=True)
    selection = pick(grown, 100, keep_rows=tmp_path / "done.csv")
    assert np.setdiff1d(selection.indices, selection.new_indices).tolist() == [*range(400, 440), *range(900, 905)]


def test_an_earlier_subset_is_found_with_its_labels_filled_in_and_its_last_digits_changed():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(2_000, 20)))
    dataset = numbers.assign(answer=np.where(rng.random(2_000) < 0.2, "no", None))
    earlier = numbers[:500].map(lambda value: float(f"{value:.14e}")).assign(answer="yes")
    assert pick(dataset, 501, keep_rows=earlier).new_indices.min() >= 500


def test_an_earlier_subset_is_found_after_a_round_trip_through_pandas(tmp_path):
    rng = np.random.default_rng(0)
    table = TABLE.assign(zip=rng.choice(["02001", "90210", ""], 4_000), country=rng.choice(["NA", "US"], 4_000))
    dataset, done = tmp_path / "dataset.csv", tmp_path / "done.csv"
    table.to_csv(dataset, index=False)
    first = pick(dataset, 100)
    first.write(done)
    pd.read_csv(done).to_csv(done, index=False)
    assert pick(dataset, 100, keep_rows=done).indices.tolist() == first.indices.tolist()


def test_an_earlier_folder_of_images_is_found_by_their_bytes(tmp_path):
    photos = tmp_path / "photos"
    for row in range(30):
        folder = photos / str(row % 2)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(row).integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{row}.png")
    first = pick(photos, 10, embed="pixels")
    first.write(tmp_path / "first")
    rest = pick(photos, 20, embed="pixels", exclude_rows=tmp_path / "first")
    assert sorted([*first.indices, *rest.indices]) == list(range(30))
    assert pick(photos, 10, embed="pixels", keep_rows=tmp_path / "first").indices.tolist() == first.indices.tolist()


def test_a_row_with_a_corrected_cell_is_still_excluded():
    table = mixed_table(200)
    earlier = table[:100].assign(kind=np.where(np.arange(100) < 10, "other", table["kind"][:100]))
    assert pick(table, 100, exclude_rows=earlier).indices.tolist() == list(range(100, 200))


def test_a_kept_row_that_matches_several_rows_is_reported(caplog):
    assert pick(TABLE, 50, keep_rows=TABLE[["colour", "kind"]][:1]).indices[0] == 0
    assert "The first match is taken" in caplog.text


def test_a_pandas_index_names_rows_by_their_labels():
    shuffled = TABLE.sample(frac=1, random_state=0)
    assert set(pick(shuffled, 60, keep_rows=TABLE.index[:50]).rows.index) > set(range(50))


@pytest.mark.parametrize("given", [ORDERS["order"][:50], pd.Index(ORDERS["order"][:50])], ids=["series", "index"])
def test_numbers_with_the_name_of_a_column_are_never_taken_for_row_numbers(given):
    with refused('could be row numbers or values of "order". Pass values.to_frame'):
        pick(ORDERS, 50, exclude_rows=given)
    assert pick(ORDERS, 50, exclude_rows=given, key="order").removed["row"].tolist() == list(range(50))


def test_numbers_with_the_name_of_the_index_are_never_taken_for_row_numbers():
    indexed, orders = ORDERS.set_index("order"), ORDERS["order"][:50]
    with refused("Pass pandas.Index"):
        pick(indexed, 50, exclude_rows=orders)
    with refused("reset_index"):
        pick(indexed, 50, exclude_rows=orders, key="order")
    assert pick(indexed, 50, exclude_rows=pd.Index(orders)).removed["row"].tolist() == list(range(50))


def test_a_mask_that_was_computed_from_the_key_is_a_mask():
    is_early = ORDERS["order"] < 50
    assert set(pick(ORDERS, 50, keep_rows=is_early, key="order").rows["order"]) == set(range(50))


def test_a_repeated_value_excludes_all_its_rows_but_a_shared_label_excludes_none():
    table = ORDERS.assign(customer=np.arange(200) // 10)
    held_out = table[:100:2]
    assert pick(table, 50, exclude_rows=held_out[["customer"]]).removed["row"].tolist() == list(range(100))
    for customers in (held_out[["customer"]], held_out[["customer"]].drop_duplicates()):
        with refused('shares only "customer".*--key customer'):
            pick(table, 50, exclude_rows=customers.assign(note="seen"))


def test_an_empty_frame_keeps_and_excludes_nothing():
    selection = pick(ORDERS, 50, keep_rows=ORDERS[:0], exclude_rows=ORDERS[:0])
    assert selection.indices.tolist() == pick(ORDERS, 50).indices.tolist()


def test_a_row_number_beyond_the_dataset_is_refused():
    with refused("0 to 3999"):
        pick(TABLE, 100, keep_rows=[4_000])


@pytest.mark.parametrize("form", ["booleans", "integers", "list", "file"])
def test_a_mask_of_zeros_and_ones_is_not_read_as_row_numbers(form, tmp_path):
    is_tall = TABLE["height"] > TABLE["height"].median()
    path = tmp_path / "mask.txt"
    np.savetxt(path, is_tall, "%d")
    masks = {"booleans": is_tall, "integers": is_tall.astype(int), "list": list(is_tall.astype(int)), "file": path}
    assert not is_tall[pick(TABLE, 100, exclude_rows=masks[form]).indices].any()


def test_a_mask_in_another_order_than_the_data_is_refused():
    with refused("another order"):
        pick(TABLE, 100, exclude_rows=(TABLE["visits"] > 1).sample(frac=1, random_state=0))


@pytest.mark.parametrize("dtype", [bool, int, float, object])
def test_a_mask_of_another_length_is_refused(dtype):
    with refused("a mask of 3,999 values, but .* has 4,000 rows"):
        pick(TABLE, 100, exclude_rows=(np.arange(3_999) % 2 == 0).astype(dtype))


def test_a_mask_with_a_missing_value_is_refused_without_a_traceback():
    with refused("a mask with missing values"):
        pick(TABLE, 100, exclude_rows=pd.Series([True, False, None, True] * 1_000, dtype="boolean"))
