from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from coreset.optimize.axes import AxisTerms, ordered_axes, terms_of, unordered_axes
from coreset.optimize.clustering import cut
from coreset.optimize.distance import PointCloud, cross_distances
from coreset.optimize.survey import survey
from coreset.optimize.swaps import Slots, Terms, descend
from tests.helpers import energy


def make_cloud(rows, seed, dimensions=5, categories=3):
    """The cloud, and the same rows with one-hot columns written out."""
    random = np.random.default_rng(seed)
    coordinates = random.standard_normal((dimensions, rows), np.float32)
    codes, gaps = random.integers(0, 3, (categories, rows), np.uint8), np.float32([2, 8, 2, 2, 4][:categories])
    one_hot = [np.eye(3)[own] * np.sqrt(gap / 2) for own, gap in zip(codes, gaps, strict=True)]
    return PointCloud(coordinates, codes, gaps), np.column_stack([coordinates.T, *one_hot])


def first_rows(size, count):
    return Slots(np.arange(size), np.zeros(size, int), np.full(size, count))


def converge(cloud, size, slacks=()):
    slots, nothing = first_rows(size, len(cloud)), np.empty((0, len(cloud)), np.float32)
    field = survey(cloud, np.full(len(cloud), size / len(cloud)), len(cloud)).field
    descend(
        Terms.of(cloud, AxisTerms.blank(len(cloud)), nothing),
        field,
        slots,
        np.concatenate([slacks, np.zeros(100)]),
        reach=1,
    )
    return slots.chosen


@pytest.mark.parametrize(("dimensions", "categories"), [(0, 2), (1, 0), (4, 4), (9, 5)])
def test_distances_are_those_of_one_hot_columns(dimensions, categories):
    cloud, points = make_cloud(5_000, 0, dimensions, categories)
    found = np.hstack(list(cross_distances(cloud.take(np.arange(3)), cloud)))
    assert np.allclose(found, cdist(points[:3], points), atol=1e-5)


@pytest.mark.parametrize(("rows", "candidates"), [(2, 2), (64, 64), (65, 3), (1_500, 1_100), (2_100, 70)])
def test_the_field_and_the_nearest_row_are_exact(rows, candidates):
    (cloud, points), mass = make_cloud(rows, 1), np.random.default_rng(0).normal(size=rows)
    found, apart = survey(cloud, mass, candidates), cdist(points[:candidates], points)
    assert np.allclose(found.field, apart @ mass, atol=2e-3)
    assert np.allclose(found.apart.min(0), np.sort(apart)[:, 1], rtol=1e-3)
    assert np.allclose(np.sort(found.apart.T), np.take_along_axis(apart, found.neighbours, 1), rtol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_no_single_swap_improves_a_converged_subset(seed):
    cloud, points = make_cloud(40, seed)
    chosen = converge(cloud, 6)
    others = np.setdiff1d(range(40), chosen)
    neighbours = [[*np.delete(chosen, slot), new] for slot in range(6) for new in others]
    assert energy(points[chosen], points) <= min(energy(points[rows], points) for rows in neighbours) + 1e-4


def test_descent_ends_near_the_best_of_all_subsets():
    ranks = []
    for seed in range(8):
        cloud, points = make_cloud(14, seed)
        found = energy(points[converge(cloud, 4, np.linspace(0.6, 0, 10))], points)
        ranks.append(sum(energy(points[list(rows)], points) < found - 1e-6 for rows in combinations(range(14), 4)))
    assert np.median(ranks) <= 1
    assert max(ranks) <= 10  # of 1,001


def test_accepting_small_losses_first_ends_lower():
    gains = []
    for seed in range(12):
        cloud, points = make_cloud(400, seed)
        plain, cooled = (converge(cloud, 60, slack) for slack in ((), np.linspace(0.2, 0, 12)))
        gains.append(energy(points[plain], points) - energy(points[cooled], points))
    assert np.mean(gains) > 2 * np.std(gains) / np.sqrt(len(gains))


def test_equal_rows_are_not_swapped_for_each_other():
    cloud = make_cloud(5, 0)[0].take(np.arange(50) % 5)
    assert converge(cloud, 5, [0.3]).tolist() == [0, 1, 2, 3, 4]


def test_with_histograms_and_totals_no_single_swap_lowers_the_whole_energy():
    (cloud, points), random = make_cloud(60, 0), np.random.default_rng(0)
    bins, moments = random.integers(0, 6, (2, 60), np.uint16), random.normal(size=(2, 60)).clip(0).astype(np.float32)
    wanted = np.array([np.bincount(axis, minlength=6) for axis in bins]) * 10 / 60
    axes = [ordered_axes(bins[:1], wanted[:1], 5), unordered_axes(bins[1:], wanted[1:], 2.0)]
    known = cdist(points, points) + cdist(moments.T, moments.T, "sqeuclidean")
    apart = known + 5 * cdist(*[axes[0].levels[0, bins[0], None]] * 2) + 2 * (bins[1] != bins[1, :, None])

    def total(rows):
        excess = np.bincount(rows, minlength=60) - 10 / 60
        return -excess @ apart @ excess

    terms, field = terms_of(axes)
    slots = first_rows(10, 60)
    descend(Terms.of(cloud, terms, moments), field + known.sum(1) * 10 / 60, slots, np.zeros(100))
    swapped = [[*np.delete(slots.chosen, slot), new] for slot in range(10) for new in {*range(60)} - {*slots.chosen}]
    assert total(slots.chosen) <= min(map(total, swapped)) + 0.01


def test_a_table_of_squared_gaps_matches_a_sum_as_well_as_any_one_swap():
    points, slots = np.random.default_rng(0).normal(size=(40, 30)), first_rows(8, 40)
    wanted = points[20:28].sum(0)
    field = 8 * (points**2).sum(1) - 2 * points @ wanted
    descend(Terms.of_squared_gaps(points.astype(np.float32)), field, slots, np.zeros(100))
    swapped = [[*np.delete(slots.chosen, slot), new] for slot in range(8) for new in {*range(40)} - {*slots.chosen}]
    errors = [((points[rows].sum(0) - wanted) ** 2).sum() for rows in (slots.chosen, *swapped)]
    assert errors[0] <= min(errors) + 0.01


@pytest.mark.parametrize("copies", [1, 400])
def test_shards_respect_the_limit_even_among_equal_rows(copies):
    cloud = make_cloud(2_000, 0)[0].take(np.arange(2_000) // copies)
    sizes = np.bincount(cut(cloud, np.ones(2_000), 100, np.random.default_rng(0)))
    assert sizes.max() <= 100
    assert sizes.min() >= 30


def test_many_pieces_are_numbered_without_gaps_on_any_number_of_cores():
    cloud = make_cloud(8_000, 0)[0]
    alone, shared = (cut(cloud, np.ones(8_000), 4, np.random.default_rng(0), jobs) for jobs in (1, 3))
    assert alone.tolist() == shared.tolist()
    assert set(np.bincount(alone).tolist()) <= {1, 2, 3, 4}


def test_shards_part_where_clusters_do():
    cloud = make_cloud(1_000, 0)[0]
    is_far = np.arange(1_000) % 20 < 9
    cloud.coordinates[2] += 30 * is_far
    piece = cut(cloud, np.ones(1_000), 600, np.random.default_rng(0))
    assert (piece == piece[0]).tolist() == is_far.tolist()
