"""Every result has a short repr, a notebook view and a frame."""

import numpy as np
import pytest

import coreset
from tests.helpers import mixed_table, pick

TABLE = mixed_table(600).rename(columns={"height": "<b>height</b>"})


def estimate():
    sample = pick(TABLE, 200, purpose="evaluation")
    return sample.estimate(sample.rows["visits"], by="<b>" + sample.rows["colour"])


RESULTS = {
    "select": (lambda: pick(TABLE, 50), 50),
    "split": (lambda: coreset.split(TABLE, validation=0.1), 3),
    "inspect": (lambda: coreset.inspect(TABLE), TABLE.shape[1]),
    "compare": (lambda: coreset.compare(TABLE, TABLE[:300], encoder="pca"), TABLE.shape[1]),
    "estimate": (estimate, 1 + TABLE["colour"].nunique()),
}


@pytest.mark.parametrize(("make", "rows"), RESULTS.values(), ids=RESULTS)
def test_a_result_is_at_home_in_a_notebook(make, rows, brief_training):
    result = make()
    assert len(repr(result)) < 200
    assert len(result.to_frame()) == rows
    assert result.to_text()
    page = result._repr_html_()
    assert "<section" in page
    assert "<b>height" not in page
    assert "<b>red" not in page


def test_an_evaluations_frame_has_the_scores_of_its_runs(brief_training):
    evaluation = coreset.evaluate(TABLE, "kind", [60], repeats=2, training=False, encoder="pca")
    scores = evaluation.to_frame().set_index(["subset", "size"])["score"]
    assert scores["likeness", 60] == np.mean(evaluation.coresets[60].scores)


def test_a_results_text_is_what_the_command_prints(cli, tmp_path):
    TABLE.to_csv(tmp_path / "shop.csv", index=False)
    _, printed, _ = cli("inspect", tmp_path / "shop.csv")
    assert coreset.inspect(tmp_path / "shop.csv").to_text().split() == printed.split()
