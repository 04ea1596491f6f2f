import numpy as np
import pandas as pd
import pytest

from tests.helpers import energy, energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused

TABLE = mixed_table(4_000)
POINTS = points_of(TABLE)


def random_mix(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([40, 300, 1_200]))
    table = mixed_table(rows, seed).sample(rows, replace=True, random_state=seed).reset_index(drop=True)
    table.loc[0, "kind"] = "lone"
    some = random.permutation(rows)
    offers = {
        "stratify": ["colour", "income"][: random.integers(1, 3)],
        "min_per_class": int(random.integers(1, 12)),
        "balance": True,
        "keep_rows": some[: random.integers(1, rows // 8)],
        "exclude_rows": some[rows - random.integers(1, rows // 2) :],
        "weights": random.integers(0, 6, rows),
        "unique": True,
        "target": mixed_table(100, seed + 1),
        "purpose": "evaluation",
        "refine": False,
    }
    return (
        table,
        int(random.integers(1, rows * 0.7)),
        {name: own for name, own in offers.items() if random.random() < 0.3},
    )


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.filterwarnings("error")
def test_any_mix_is_met_or_rightly_refused(seed, small_partitions):
    small_partitions(1_500 if seed % 2 else 10**6)
    table, size, options = random_mix(seed)
    is_kept, is_excluded = (table.index.isin(options.get(name, [])) for name in ("keep_rows", "exclude_rows"))
    available = pd.concat([table[is_kept], table[~is_kept & ~is_excluded & (options.get("weights", 1) > 0)]])
    room = (available.drop_duplicates() if "unique" in options else available)["kind"].value_counts()
    floor = np.maximum(
        np.minimum(room, options.get("min_per_class", 0)),
        table[is_kept]["kind"].value_counts().reindex(room.index, fill_value=0),
    )
    if not floor.sum() <= size <= room.sum() or ("unique" in options and table[is_kept].duplicated().any()):
        with refused(r"--.*\d|\d.*--"):
            pick(table, size, label="kind", **options)
        return
    selection = pick(table, size, label="kind", **options)
    chosen, is_chosen = selection.rows, table.index.isin(selection.indices)
    counts = chosen["kind"].value_counts().reindex(room.index, fill_value=0)
    assert is_chosen.sum() == len(chosen) == size
    assert is_chosen[is_kept].all()
    assert chosen.index.isin(available.index).all()
    assert "unique" not in options or not chosen.duplicated().any()
    assert (counts >= floor).all()
    if "balance" in options and "target" not in options:
        assert (
            counts[counts > np.maximum(floor, 1)].max() <= counts[counts < room].min() + 1
            or not (counts < room).any()
            or not (counts > np.maximum(floor, 1)).any()
        )
    assert "purpose" in options or selection.divergence.coreset <= selection.divergence.best_trial


def test_each_stratified_column_keeps_its_shares():
    table = TABLE.assign(town=np.random.default_rng(0).choice(list("abcdefghijkl"), 4_000))
    chosen = pick(table, 150, stratify=["colour", "town", "height"], ignore=["town", "height"], refine=False).indices
    for column in (table["colour"], table["town"], pd.qcut(table["height"], 10)):
        assert np.abs(column[chosen].value_counts() - column.value_counts() * 150 / 4_000).max() < 2


def test_weights_restore_bent_shares():
    selection = pick(TABLE, 300, label="kind", balance=True)
    assert selection.rows["kind"].value_counts().tolist() == [100] * 3
    restored = pd.Series(selection.weights).groupby(selection.rows["kind"].to_numpy()).sum() / 300
    assert restored.to_dict() == pytest.approx(TABLE["kind"].value_counts(normalize=True).to_dict())
    assert (pick(TABLE, 300, label="kind").weights == 1).all()


def test_weighted_rows_are_matched_as_if_repeated():
    weights = np.where(TABLE["height"] > 1, 8, 1)
    rows = pick(TABLE, 200, weights=weights).indices
    random = np.random.default_rng(0)
    draws = [random.choice(4_000, 200, replace=False, p=weights / weights.sum()) for _ in range(3)]
    assert energy(POINTS[rows], POINTS, weights) < 0.25 * np.mean(
        [energy(POINTS[own], POINTS, weights) for own in draws]
    )


def test_unique_rows_still_respect_how_common_each_is():
    values = np.random.default_rng(0).random((2_000, 2)) + np.repeat([[0], [5]], 1_000, 0)
    repeated = np.repeat(values, np.repeat([9, 1], 1_000), 0)
    rows = pick(repeated, 100, unique=True).rows
    assert len(np.unique(rows, axis=0)) == 100
    assert (rows[:, 0] < 2).sum() == pytest.approx(90, abs=1)


def test_an_extended_coreset_is_nearly_as_good_as_one_chosen_at_once():
    extended = pick(TABLE, 400, keep_rows=pick(TABLE, 200))
    assert len(extended.new_indices) == 200
    assert energy_ratio(POINTS, extended.indices) < 1.25 * energy_ratio(POINTS, pick(TABLE, 400).indices)


def test_an_earlier_subset_is_found_after_it_was_labelled_and_the_parent_grew(tmp_path):
    parent = pd.concat([TABLE[:500]] * 3, ignore_index=True).assign(note="")
    earlier = pd.concat([parent[:40], parent[:5]]).sample(frac=1, random_state=0).assign(note="seen", answer="yes")
    earlier.rename(columns=str.upper).to_csv(tmp_path / "done.csv", index=False, sep=";", decimal=",")
    grown = pd.concat([TABLE[500:900].assign(note=""), parent], ignore_index=True)
    selection = pick(grown, 100, keep_rows=tmp_path / "done.csv")
    assert np.setdiff1d(selection.indices, selection.new_indices).tolist() == [*range(400, 440), *range(900, 905)]


def test_an_earlier_subset_is_found_with_its_labels_filled_in_and_its_last_digits_changed():
    random = np.random.default_rng(0)
    parent = pd.DataFrame(random.normal(size=(2_000, 20))).assign(
        answer=np.where(random.random(2_000) < 0.2, "no", None)
    )
    earlier = parent[:500].assign(answer="yes").map(lambda own: own if own == "yes" else float(f"{own:.14e}"))
    assert pick(parent, 501, keep_rows=earlier).new_indices.min() >= 500


def test_excluded_rows_that_are_not_found_are_reported(caplog):
    assert pick(TABLE[:100], 50, exclude_rows=TABLE[50:110]).indices.tolist() == list(range(50))
    assert "lacks 10 rows" in caplog.text


def test_strata_may_be_given_as_an_array():
    town = np.random.default_rng(0).permutation(4_000) % 40
    assert np.bincount(town[pick(TABLE, 80, stratify=np.char.add("t", town.astype(str))).indices]).tolist() == [2] * 40


def test_a_kept_row_that_is_not_found_is_refused():
    with refused(r"1 row.* row 3"):
        pick(TABLE, 100, keep_rows=pd.concat([TABLE[:3], TABLE[3:4].assign(height=99.0)]))


def test_rows_look_like_a_shifted_target_that_has_no_label():
    table = mixed_table(5_000, 1)
    is_target = (np.arange(5_000) >= 4_000) & (table["height"] > 0.5)
    points = points_of(table.drop(columns="kind"))
    rows = pick(table[:4_000], 150, label="kind", target=table[is_target].drop(columns="kind")).indices
    assert energy(points[rows], points[is_target]) < 0.03 * energy(points[:150], points[is_target])


def test_a_targets_class_shares_hold():
    target = TABLE.groupby("kind").head(60).assign(kind=lambda own: own["kind"].str.upper())[:-30]
    chosen = pick(TABLE, 300, label="kind", target=target).rows["kind"].str.upper().value_counts()
    assert chosen.to_dict() == (target["kind"].value_counts() * 2).to_dict()


def test_every_row_has_the_same_chance_for_evaluation(small_partitions):
    small_partitions(1_500)
    table, taken = mixed_table(600), np.zeros(600)
    table.loc[:2, "kind"], table.loc[3:8, "income"] = "tiny", 500
    for seed in range(150):
        taken[pick(table, 60, label="kind", purpose="evaluation", trials=1, seed=seed).indices] += 1
    assert taken.var() == pytest.approx(150 * 0.1 * 0.9, rel=0.2)
    assert taken[:3].sum() == pytest.approx(45, abs=18)
    assert taken[3:9].sum() == pytest.approx(90, abs=22)


def test_rows_for_evaluation_are_steadier_than_random_ones():
    assert energy_ratio(POINTS, pick(TABLE, 200, purpose="evaluation").indices) < 0.5


def patients(seed=0):
    """Groups of 1 to 12 rows that resemble one another."""
    random = np.random.default_rng(seed)
    patient = random.permutation(np.repeat(np.arange(600), random.integers(1, 13, 600)))
    table = mixed_table(600, seed).iloc[patient].reset_index(drop=True)
    return table.assign(height=table["height"] + random.normal(0, 0.3, len(table)), patient=patient)


@pytest.mark.parametrize("cells", [10**6, 5_000])
def test_whole_groups_meet_the_size_the_shares_and_the_distribution(cells, small_partitions):
    small_partitions(cells)
    table = patients()
    kept, excluded = (table.index[table["patient"] == own][:1] for own in (5, 6))
    selection = pick(table, 500, group="patient", label="kind", keep_rows=kept, exclude_rows=excluded)
    chosen = set(selection.rows["patient"])
    assert selection.indices.tolist() == table.index[table["patient"].isin(chosen)].tolist()
    assert (len(selection), 5 in chosen, 6 in chosen) == (500, True, False)
    assert np.abs(selection.rows["kind"].value_counts() - table["kind"].value_counts() * 500 / len(table)).max() < 2
    points = points_of(table.drop(columns="patient"))
    draws = [np.flatnonzero(table["patient"] % 8 == own) for own in range(4)]
    assert energy_ratio(points, selection.indices) < 0.3 * np.mean([energy_ratio(points, own) for own in draws])


def test_a_size_that_whole_groups_cannot_meet_is_reported():
    selection = pick(TABLE, 230, group=np.arange(4_000) // 100)
    assert len(selection) == 200
    assert "200 rows where 230" in selection.to_dict()["notes"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"balance": True}, "Give --label"),
        ({"label": "income", "min_per_class": 2}, "--as"),
        ({"label": "kind", "min_per_class": 40}, "needs 120 rows for the 3 classes, and --size is 100"),
        ({"keep_rows": [1, 2], "exclude_rows": [2]}, "such as row 2"),
        ({"keep_rows": [4_000]}, "0 to 3999"),
        ({"weights": "height"}, "0 or more"),
        ({"weights": np.zeros(4_000)}, "all 0"),
        ({"group": "colour", "unique": True}, "not with --unique"),
        ({"group": "colour", "keep_rows": [0]}, "more than --size 100"),
        ({"target": pd.DataFrame({"other": [1, 2]})}, "none of the matched columns"),
    ],
)
def test_a_clash_is_refused_with_its_numbers(options, message):
    with refused(message):
        pick(TABLE, 100, **options)


def test_an_earlier_subset_is_found_after_a_round_trip_through_pandas(tmp_path):
    random = np.random.default_rng(0)
    table = TABLE.assign(zip=random.choice(["02001", "90210", ""], 4_000), country=random.choice(["NA", "US"], 4_000))
    table.to_csv(parent := tmp_path / "parent.csv", index=False)
    first = pick(parent, 100)
    first.write(done := tmp_path / "done.csv")
    pd.read_csv(done).to_csv(done, index=False)
    assert pick(parent, 100, keep_rows=done).indices.tolist() == first.indices.tolist()


def test_kept_rows_that_fit_several_are_reported(caplog):
    assert pick(TABLE, 50, keep_rows=TABLE[["colour", "kind"]][:1]).indices[0] == 0
    assert "fit several rows" in caplog.text


def test_a_pandas_index_names_rows_by_their_labels():
    shuffled = TABLE.sample(frac=1, random_state=0)
    assert set(pick(shuffled, 60, keep_rows=TABLE.index[:50]).rows.index) > set(range(50))


@pytest.mark.parametrize("role", ["label", "weights", "group"])
def test_a_series_in_another_order_is_refused(role):
    with refused("another order"):
        pick(TABLE.sample(frac=1, random_state=0), 50, **{role: TABLE["visits"]})


@pytest.mark.parametrize(
    "form", [lambda mask: mask, lambda mask: mask.astype(int), lambda mask: list(mask * 1), "file"]
)
def test_a_mask_of_zeros_and_ones_is_no_list_of_row_numbers(form, tmp_path):
    is_tall = TABLE["height"] > TABLE["height"].median()
    np.savetxt(tmp_path / "mask.txt", is_tall, "%d")
    given = tmp_path / "mask.txt" if form == "file" else form(is_tall)
    assert not is_tall[pick(TABLE, 100, exclude_rows=given).indices].any()


def test_a_mask_in_another_order_than_the_data_is_refused():
    with refused("another order"):
        pick(TABLE, 100, exclude_rows=(TABLE["visits"] > 1).sample(frac=1, random_state=0))


def test_balance_gives_no_class_two_rows_while_another_has_none():
    kinds = np.random.default_rng(0).zipf(1.3, 4_000) % 300
    chosen = pick(TABLE, 200, label=kinds.astype(str), balance=True).indices
    assert np.bincount(kinds[chosen]).max() == 1


def test_groups_too_large_to_be_chosen_are_owned_up_to():
    groups = np.where(np.arange(4_000) < 1_200, 0, np.arange(4_000) // 5)
    assert "can stand for 30% of the data" in " ".join(pick(TABLE, 200, group=groups).to_dict()["notes"])


def test_a_target_beyond_the_parents_range_is_owned_up_to():
    table = TABLE.assign(height=np.random.default_rng(0).random(4_000))
    target = table[:500].assign(height=lambda rows: rows["height"] + 5)
    assert "No chosen row can stand for" in " ".join(pick(table, 200, target=target).to_dict()["notes"])


def test_a_floor_that_was_given_is_not_suggested():
    assert "--min-per-class" not in " ".join(pick(TABLE, 30, label="kind", min_per_class=5).to_dict()["notes"])


@pytest.mark.parametrize("kind", [bool, int, float, object])
def test_a_mask_of_another_length_is_refused(kind):
    with refused("a mask of 3,999 values for 4,000 rows"):
        pick(TABLE, 100, exclude_rows=(np.arange(3_999) % 2 == 0).astype(kind))


def test_a_mask_with_a_missing_value_is_refused_without_a_traceback():
    with refused("shares no column"):
        pick(TABLE, 100, exclude_rows=pd.Series([True, False, None, True] * 1_000, dtype="boolean"))
