from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from coreset.optimize.distance import scan_pairs
from coreset.optimize.objective import HistogramTargets, histogram_terms
from coreset.optimize.swaps import DistanceTerms, HistogramTerms, Slots, SwapDescent
from tests.helpers import energy
from tests.optimize.clouds import make_cloud


def first_rows(size, count):
    return Slots(np.arange(size), np.zeros(size, int), np.full(size, count))


def converge(cloud, size, thresholds=(), detour=0):
    """With a `detour` of 1, the first sweep aims at a wrong reference."""
    slots, no_moments = first_rows(size, len(cloud)), np.empty((0, len(cloud)), np.float32)
    potential = scan_pairs(cloud, np.full(len(cloud), size / len(cloud)), len(cloud)).potential
    terms = DistanceTerms.of(cloud, HistogramTerms.blank(len(cloud)), no_moments)
    descent = SwapDescent(terms, potential - detour * potential[::-1], slots, max_distance=1)
    descent.sweep(np.zeros(detour))
    descent.add_potential(detour * potential[::-1])
    descent.sweep(np.concatenate([thresholds, np.zeros(100)]))
    return slots.selected


@pytest.mark.parametrize("seed", range(5))
def test_no_single_swap_improves_a_converged_subset(seed):
    cloud, points = make_cloud(40, seed)
    selected = converge(cloud, 6, detour=seed % 2)
    others = np.setdiff1d(range(40), selected)
    neighbours = [[*np.delete(selected, slot), new] for slot in range(6) for new in others]
    assert energy(points[selected], points) <= min(energy(points[rows], points) for rows in neighbours) + 1e-4


def test_descent_ends_near_the_best_of_all_subsets():
    ranks = []
    for seed in range(8):
        cloud, points = make_cloud(14, seed)
        result = energy(points[converge(cloud, 4, np.linspace(0.6, 0, 10))], points)
        ranks.append(sum(energy(points[list(rows)], points) < result - 1e-6 for rows in combinations(range(14), 4)))
    assert np.median(ranks) <= 1
    assert max(ranks) <= 10  # of 1,001


def test_accepting_small_losses_first_ends_lower():
    gains = []
    for seed in range(12):
        cloud, points = make_cloud(400, seed)
        plain, cooled = (converge(cloud, 60, threshold) for threshold in ((), np.linspace(0.2, 0, 12)))
        gains.append(energy(points[plain], points) - energy(points[cooled], points))
    assert np.mean(gains) > 2 * np.std(gains) / np.sqrt(len(gains))


def test_equal_rows_are_not_swapped_for_each_other():
    cloud = make_cloud(5, 0)[0].take(np.arange(50) % 5)
    assert converge(cloud, 5, [0.3]).tolist() == [0, 1, 2, 3, 4]


def test_with_histograms_and_totals_no_single_swap_lowers_the_whole_energy():
    (cloud, points), rng = make_cloud(60, 0), np.random.default_rng(0)
    bins, moments = rng.integers(0, 6, (2, 60), np.uint16), rng.normal(size=(2, 60)).clip(0).astype(np.float32)
    target = np.array([np.bincount(axis, minlength=6) for axis in bins]) * 10 / 60
    histograms = [
        HistogramTargets.ordered(bins[:1], target[:1], 5),
        HistogramTargets.unordered(bins[1:], target[1:], 2.0),
    ]
    known = cdist(points, points) + cdist(moments.T, moments.T, "sqeuclidean")
    distances = known + 5 * cdist(*[histograms[0].positions[0, bins[0], None]] * 2) + 2 * (bins[1] != bins[1, :, None])

    def total(rows):
        excess = np.bincount(rows, minlength=60) - 10 / 60
        return -excess @ distances @ excess

    terms, potential = histogram_terms(histograms, 60)
    slots = first_rows(10, 60)
    SwapDescent(DistanceTerms.of(cloud, terms, moments), potential + known.sum(1) * 10 / 60, slots).sweep(np.zeros(100))
    swapped = [
        [*np.delete(slots.selected, slot), new] for slot in range(10) for new in {*range(60)} - {*slots.selected}
    ]
    assert total(slots.selected) <= min(map(total, swapped)) + 0.01


def test_a_squared_euclidean_objective_matches_a_sum_as_well_as_any_one_swap():
    points, slots = np.random.default_rng(0).normal(size=(40, 30)), first_rows(8, 40)
    target = points[20:28].sum(0)
    potential = 8 * (points**2).sum(1) - 2 * points @ target
    SwapDescent(DistanceTerms.squared_euclidean(points.astype(np.float32)), potential, slots).sweep(np.zeros(100))
    swapped = [[*np.delete(slots.selected, slot), new] for slot in range(8) for new in {*range(40)} - {*slots.selected}]
    errors = [((points[rows].sum(0) - target) ** 2).sum() for rows in (slots.selected, *swapped)]
    assert errors[0] <= min(errors) + 0.01
