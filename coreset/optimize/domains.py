"""Match the reference within each domain, which is the rows that have one level of one stratified column.

With a single stratified column the domains are the strata, and the shards match each by itself. With several, the
strata are their intersections, which are too small for that. So the swaps also minimise, for every domain, the squared
error of the totals of some features: each column's value, its rank and its spread, and its commonest categories.
"""

from dataclasses import dataclass, replace

import numpy as np

from coreset.arrays import BinArray, Float32Array, Float64Array, IntArray
from coreset.divergence import count_bins, normalize
from coreset.optimize import tuning
from coreset.optimize.distance import PointCloud
from coreset.optimize.pool import CandidatePool, Metric
from coreset.optimize.shards import Shard
from coreset.optimize.swaps import DistanceTerms

_MAX_COLUMNS = 8  # More stratified columns, such as the tags of a label, keep only their shares.
_MAX_AXES = 32  # So many coordinates give features, and so many histograms.
_MAX_CATEGORIES = 12  # So many levels of a category are features.
_CHUNK_ROWS = 16_384  # The features of so many rows are held at once.
_BIN_FEATURE_SCALE = 0.55  # Beside the coordinates. With 1, the means in a domain are a third less accurate.


@dataclass(frozen=True)
class DomainTargets:
    """The totals that the features should have in each domain."""

    domains: IntArray  # Each row's domain in each stratified column, or 0 if its level is too rare: (columns, rows).
    values: Float32Array  # The features that are coordinates: (features, rows).
    bins: BinArray  # (axes, rows)
    bin_features: list[Float32Array]  # For each of those axes, the features of a row in each bin: (bins, features).
    target: Float64Array  # (domains, features)

    def features(self, indices: IntArray) -> Float32Array:
        """Return the features of some rows: (rows, features)."""
        looked_up = [table[bins[indices]] for table, bins in zip(self.bin_features, self.bins, strict=True)]
        return np.column_stack([self.values[:, indices].T, *looked_up])

    def count(self, mass: Float64Array) -> Float64Array:
        """Add up the features of the rows in each domain, each counted by its mass."""
        totals = np.zeros(self.target.shape)
        counted = np.flatnonzero(mass)
        for start in range(0, len(counted), _CHUNK_ROWS):
            indices = counted[start : start + _CHUNK_ROWS]
            features = self.features(indices).T * mass[indices]
            for domains in self.domains[:, indices]:
                totals += np.column_stack([np.bincount(domains, feature, len(totals)) for feature in features])
        totals[0] = 0
        return totals

    def add_potential(self, counts: Float64Array, potential: Float64Array) -> None:
        """Update the potentials of the candidates, which are the first rows, for these totals added to the target."""
        indices = np.arange(len(potential))
        potential -= 2 * (self.features(indices) * counts[self.domains[:, indices]].sum(0)).sum(1)

    def for_shard(self, shard: Shard, spacing: float) -> "DomainTargets":
        """Restrict the domains to a shard's rows."""
        rows = shard.indices
        return replace(self, domains=self.domains[:, rows], values=self.values[:, rows], bins=self.bins[:, rows])

    def add_to(self, terms: DistanceTerms, potential: Float64Array, shard: Shard) -> tuple[DistanceTerms, Float64Array]:
        """Add the squared error of the totals to a shard's objective. Two rows interact once in each shared domain."""
        features, domains = self.features(np.arange(len(potential))), self.domains[:, : len(potential)]
        shared_domains = np.zeros((len(features), len(features)), np.int8)
        for column in domains.astype(np.int32):
            shared_domains += column[:, None] == np.where(column > 0, column, -1)
        products = features @ (-2 * features.T)
        products *= shared_domains
        squared_norms = products.diagonal() / -2
        potential = potential + len(shard.selected) * squared_norms.astype(float)
        self.add_potential(self.target, potential)
        return terms._replace(squared_norms=terms.squared_norms + squared_norms, cross_products=products), potential


def domain_targets(pool: CandidatePool, metric: Metric, cloud: PointCloud, weight: float) -> list[DomainTargets]:
    """Return the targets of the domains that have a quota large enough to be matched, if there are any."""
    if len(pool.stratum_levels) > _MAX_COLUMNS or (pool.stratum < 0).any():
        return []
    is_chosen = pool.selected | pool.kept
    domains, domain_count = np.zeros(pool.stratum_levels.shape, np.int64), 1
    for column, levels in enumerate(pool.stratum_levels):
        is_large = np.bincount(levels, is_chosen) >= tuning.MIN_SEPARATE_STRATUM
        domains[column] = np.where(is_large, domain_count + np.cumsum(is_large) - 1, 0)[levels]
        domain_count += int(is_large.sum())
    axes = metric.spaced_axes(_MAX_AXES)
    if domain_count == 1 or not axes:
        return []

    scale = (weight / len(axes)) ** 0.5
    bins = pool.bins[axes]
    shares = normalize(count_bins(bins, int(bins.max()) + 1, pool.mass))
    bin_features = [
        (_BIN_FEATURE_SCALE * scale * _bin_features(axis_shares, axis in metric.ordered_axes)).astype(np.float32)
        for axis, axis_shares in zip(axes, shares, strict=True)
    ]
    values = cloud.top_coordinates(_MAX_AXES).coordinates * np.float32(scale)
    feature_count = len(values) + sum(table.shape[1] for table in bin_features)
    targets = DomainTargets(domains, values, bins, bin_features, np.zeros((domain_count, feature_count)))
    # A domain's quota was rounded, so its mean is to be matched, and not its total.
    rows, mass = (np.bincount(domains.ravel(), np.tile(counted, len(domains))) for counted in (is_chosen, pool.mass))
    totals = targets.count(pool.mass)
    return [replace(targets, target=totals * (rows / np.maximum(mass, 1e-300))[:, None])]


def _bin_features(shares: Float64Array, is_ordered: bool) -> Float64Array:
    """Return centred features for each bin of a histogram: (bins, features).

    For numbers they are the first two components of the Cramér-von Mises distance (Durbin and Knott, 1972).
    """
    if is_ordered:
        orders = np.arange(1, 3)
        features = np.cos(np.pi * np.outer(np.cumsum(shares) - shares / 2, orders)) / orders
    else:
        commonest = np.argsort(-shares, kind="stable")[: min(_MAX_CATEGORIES, np.count_nonzero(shares))]
        features = np.arange(len(shares))[:, None] == commonest
    return features - shares @ features
