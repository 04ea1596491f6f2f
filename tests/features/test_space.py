import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of

SEEDS = range(3)
ROWS = 3_000
ODD_COLUMNS = {
    "empty": lambda rng: np.full(ROWS, np.nan),
    "constant": lambda rng: np.ones(ROWS),
    "one huge": lambda rng: np.r_[1e300, np.zeros(ROWS - 1)],
    "both extremes": lambda rng: np.r_[-1e308, 1e308, rng.random(ROWS - 2)],
    "heavy tails": lambda rng: rng.standard_cauchy(ROWS) ** 3,
    "many levels": lambda rng: [f"{level}x" for level in rng.integers(0, ROWS // 2, ROWS)],
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("oddity", ODD_COLUMNS)
@pytest.mark.filterwarnings("error")
def test_an_odd_column_leaves_the_others_matched(oddity, seed):
    table = mixed_table(ROWS, seed)
    odd_column = ODD_COLUMNS[oddity](np.random.default_rng([seed, 1]))
    selection = pick(table.assign(odd=odd_column), 200, seed=seed)
    assert energy_ratio(points_of(table), selection.indices) < 0.25


@pytest.mark.parametrize("seed", SEEDS)
def test_mostly_duplicate_rows_are_matched(seed):
    table = mixed_table(30, seed).sample(ROWS, replace=True, random_state=seed)
    assert energy_ratio(points_of(table), pick(table, 200, seed=seed).indices) < 0.1


@pytest.mark.parametrize("seed", SEEDS)
def test_pixels_share_one_scale_so_that_rare_ones_do_not_swamp_the_rest(seed):
    rng = np.random.default_rng(seed)
    pixels = np.clip(rng.normal(size=(ROWS, 3)) @ rng.normal(size=(3, 100)) * 40 + 128, 0, 255)
    pixels[:, :20] = (rng.random((ROWS, 20)) < 0.01) * 3
    assert energy_ratio(pixels, pick(pixels, 150, seed=seed).indices) < 0.13


def test_the_original_preset_and_groups_take_a_sentinel_as_it_is():
    steps = np.arange(300)
    table = pd.DataFrame({"x": np.where(steps % 10, steps % 7, -999), "y": np.sin(steps)})
    space = coreset.fit(table, preset="original", steps=1).space
    assert (space.direct[0].centre, space.direct[0].has_missing) == (-999, False)
    chosen = pick(table, 150, group="x").rows
    assert (chosen.x == -999).sum() in (0, 30)


def test_a_plain_table_is_encoded_without_the_code_for_text_images_and_vectors():
    code = (
        "import coreset, sys; coreset.select(coreset.example(200), 20, encoder='pca'); "
        "print(*(name.removeprefix('coreset.features.') for name in sys.modules if name.startswith('coreset.')))"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "space" in loaded
    assert not {"blocks", "embedder", "embeddings", "image", "pretrained_files", "text", "vector"} & set(loaded)
