"""The first pass counts every row, in whichever partition it lies."""

import gc

from tests.helpers import mixed_table, pick
from tests.refusals import refused


def test_a_new_class_and_an_unparsed_value_in_the_last_row_are_seen(tmp_path):
    table = mixed_table(30_000).astype({"height": object})
    table.loc[29_999, ["height", "kind"]] = "tall", "new"
    table.to_csv(tmp_path / "late.csv", index=False)
    selection = pick(tmp_path / "late.csv", 100, label="kind", min_per_class=1)
    assert selection.indices[-1] == 29_999
    assert '"height" has 1 unparsed value, such as "tall"' in selection.to_dict()["notes"][0]


def test_too_many_strata_are_refused_midway_with_no_warning(small_partitions, monkeypatch, recwarn):
    small_partitions(1_500)
    monkeypatch.setattr("coreset.sampling.strata.MAX_STRATA", 50)
    with refused("over 50 strata"):
        pick(mixed_table(5_000), 10, label="height", kinds={"height": "category"}, jobs=2)
    gc.collect()
    assert not recwarn.list
