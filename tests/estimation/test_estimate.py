"""From a written sample, through a spreadsheet, to an estimate."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import mixed_table, pick
from tests.refusals import refused

RNG = np.random.default_rng(0)
POOL = mixed_table(2_000).assign(confidence=RNG.beta(6, 1, 2_000).round(3))
WRONG = RNG.random(2_000) > POOL["confidence"].to_numpy()


@pytest.fixture
def drawn(tmp_path, request):
    """A selection, and its file as a table with the answers added. A parameter, if there is one, is the seed."""
    selection = pick(POOL, 200, purpose="evaluation", certainty="confidence", seed=getattr(request, "param", 0))
    selection.write(tmp_path / "check.csv")
    return selection, pd.read_csv(tmp_path / "check.csv").assign(wrong=WRONG[selection.indices].astype(int))


def figures(result):
    return pytest.approx((result.value, result.low, result.high), rel=1e-3)


@pytest.mark.parametrize("drawn", range(6), indirect=True)
def test_means_totals_differences_and_slices_are_the_weighted_ones(drawn):
    sample = drawn[1].assign(other=lambda rows: rows["visits"] > 4)
    weights, is_red = sample["coreset_weight"], sample["colour"] == "red"
    assert weights.sum() == pytest.approx(2_000, rel=0.01)
    assert coreset.estimate(sample, "income", total=True).value == pytest.approx(weights @ sample["income"])
    result = coreset.estimate(sample, "wrong", minus="other", by="colour").slices["red"]
    assert result.value == pytest.approx(np.average(sample["wrong"] - sample["other"], weights=weights * is_red))
    assert result.rows == is_red.sum()
    assert coreset.estimate(sample, "colour=RED").value == pytest.approx(np.average(is_red, weights=weights))


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: rows.to_csv("saved.csv", index=False, float_format="%.6f"),
        lambda rows: rows.to_csv("saved.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda rows: rows.to_excel("saved.xlsx", index=False),
        lambda rows: rows.to_parquet("saved.parquet"),
        lambda rows: rows.assign(wrong=np.where(rows["wrong"], ["Yes", "TRUE"] * 100, [" no", "0"] * 100)).to_csv(
            "saved.csv"
        ),
    ],
)
def test_the_file_survives_being_sorted_and_saved_again(save, drawn, cli, tmp_path):
    selection, sample = drawn
    save(sample.sort_values("height").assign(remark="seen"))
    status, out, error = cli("estimate", next(tmp_path.glob("saved.*")), "wrong", "--json")
    assert status == 0, error
    (result,) = json.loads(out)["estimates"]
    assert (result["value"], result["low"], result["high"]) == figures(selection.estimate(WRONG[selection.indices]))


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl", "parquet"])
def test_the_design_is_written_in_any_format_and_names_the_excluded_rows(extension, tmp_path):
    selection = pick(POOL, 100, purpose="evaluation", keep_rows=[1, 2], exclude_rows=[3, 4, 5])
    selection.write(tmp_path / f"check.{extension}", write_design=True)
    result = coreset.estimate(tmp_path / f"check.{extension}", "height")
    assert (result.value, result.low, result.high) == figures(selection.estimate(selection.rows["height"]))
    assert "without its 3 excluded rows" in result.notes[0]


def test_a_selection_or_its_rows_as_the_sample_is_refused_with_the_method_to_call(drawn):
    selection, _ = drawn
    for sample in (selection, selection.rows):
        with refused(r"call selection\.estimate\(values\)"):
            coreset.estimate(sample, "height")


@pytest.mark.parametrize("total", [False, True])
def test_a_rate_holds_even_if_the_unlabelled_rows_were_all_the_mistakes(total, drawn):
    sample = drawn[1].assign(wrong=lambda rows: rows["wrong"].map({0: "no", 1: "yes"}))
    full = coreset.estimate(sample, "wrong", total=total)
    result = coreset.estimate(sample.assign(wrong=sample["wrong"].where(sample["wrong"] == "no")), "wrong", total=total)
    assert result.low == 0
    assert result.high == pytest.approx(full.high)
    assert "allows for any answer" in result.notes[0]


def test_an_empty_number_is_refused_unless_those_rows_are_left_out_on_purpose(drawn):
    sample = drawn[1].assign(income=lambda rows: rows["income"].where(rows["colour"] == "red"))
    with refused("--skip-empty"):
        coreset.estimate(sample, "income")
    expected = coreset.estimate(drawn[1], "income", by="colour").slices["red"].value
    assert coreset.estimate(sample, "income", skip_empty=True).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda rows: rows.drop(columns="coreset_cell"), {}, "--for evaluation"),
        (lambda rows: rows[rows["wrong"] == 0], {}, "of the 200 rows that were drawn"),
        (lambda rows: pd.concat([rows[1:], rows[-1:]]), {}, "is repeated"),
        (lambda rows: rows.assign(coreset_weight=rows["coreset_weight"].shift()), {}, 'Row 0 .* "coreset_weight"'),
        (lambda rows: rows.assign(coreset_cell=7), {}, 'edited "coreset_cell"'),
        (lambda rows: rows.assign(wrong=None), {}, "is empty"),
        (lambda rows: rows.assign(wrong=["unsure", *rows["wrong"][1:]]), {}, 'holds "unsure"'),
        (lambda rows: rows.assign(wrong=np.inf), {}, "not a finite number"),
        (lambda rows: rows.assign(wrong=pd.Timestamp(0)), {}, "Give a column of numbers"),
        (lambda rows: rows, {"minus": "colour=rde"}, 'Did you mean "red"'),
        (lambda rows: rows, {"by": "color"}, 'Did you mean "colour"'),
        (lambda rows: rows, {"level": "100%"}, "--level"),
    ],
)
def test_a_damaged_sample_or_a_bad_question_is_refused_by_cause(edit, options, message, drawn):
    with refused(message):
        coreset.estimate(edit(drawn[1]), "wrong", **options)


def test_values_must_follow_the_chosen_rows(drawn):
    with refused("2,000 values, but the sample has 200 rows"):
        drawn[0].estimate(WRONG)
    with refused(r"in another order. Pass series.loc\[selection.rows.index\]"):
        drawn[0].estimate(drawn[0].rows["height"].sort_values())


def test_the_commands_lead_from_a_dataset_to_an_interval(cli):
    POOL.assign(wrong=WRONG).to_csv("pool.csv", index=False)
    arguments = "select pool.csv --size 200 --for evaluation --certainty confidence --encoder pca -o check.csv"
    status, out, _ = cli(*arguments.split())
    assert status == 0
    assert "coreset estimate" in out
    assert "Divergence" not in out
    status, out, _ = cli("estimate", "check.csv", "wrong", "income", "--by", "kind", "--level", "90")
    assert status == 0
    assert out.startswith('The rate of "wrong" is estimated at')
    assert "90% confidence interval" in " ".join(out.split())
    assert f"{100 * coreset.estimate('check.csv', 'wrong').value:.1f}%" in out
    assert "Add --for evaluation" in cli("select", "pool.csv", "--write-design")[2]


def test_a_sample_of_version_0_2_0_gives_the_estimates_that_it_gave_then():
    """That version wrote the file, which must never be rewritten, and computed the figures."""
    path = Path(__file__).parent / "sample-0.2.0.csv"
    assert figures(coreset.estimate(path, "guess2=spam")) == (0.50678, 0.40956, 0.60349)
    assert coreset.estimate(path, "score2").value == pytest.approx(0.49606, rel=1e-4)
