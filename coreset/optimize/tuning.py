"""The search's tuning constants. Each comment tells what `python -m benchmarks.ablations` finds with another value.

The energy, the column distances and the divergence are measured on six public tables, unless a comment names other
data. The encoder is `pca`.
"""

from typing import NamedTuple

# The pool is thinned to this many rows for each row of the subset.
# With 6, the energy and the column distances are 3% higher.
POOL_FACTOR = 12

# Thinning keeps about this many rows of each compact cluster.
# With plain random thinning, the energy on the skin data is 5 times as high.
ROWS_PER_CLUSTER = 8

# Before that, plain random thinning goes down to this many rows for each row of the subset.
# Without it, selecting 100 of a million rows takes 1.5 times as long.
PRESAMPLE_FACTOR = 300

# The swap loop gets this many candidates for each row of the subset.
# With 2, the energy is 4% higher and the column distances 9%.
CANDIDATES_PER_SLOT = 4

# A shard holds at most this many rows of the subset.
# With 200, the energy is 4% higher and the column distances 13%.
MAX_SHARD_SIZE = 500

# A stratum with a quota of this many rows is matched by itself.
# If none is, monthly means are 10% off instead of 1.5%.
MIN_SEPARATE_STRATUM = 32

# Shards get their late sweeps in waves. A wave is the shards that are left divided by this, so the last ones go alone.
# With 1, the column distances are 50% higher.
WAVE_DIVISOR = 16

# The swap loop sweeps over a shard's slots this many times.
# With 3, the energy is 3% higher and the column distances 5%.
SWEEPS = 8

# This share of the sweeps comes before a shard learns what the others left, so that all shards can run them at once.
# With 0.65, the column distances are 11% higher.
EARLY_SHARE = 0.125

# The loss that a swap may bring in the first sweep, as a share of the distance between neighbours.
# With 0, the column distances are 5% higher.
INITIAL_THRESHOLD = 0.3

# Where only histograms are matched, this share of their weight stands for the distance between neighbours.
# It counts only with more effort. With a tenth of it, a split's column distances are 9% higher.
BALANCING_SPACING = 0.25

# The weight of the columns' histograms, as a share of the typical distance between rows.
# With none, the column distances are 2.7 times as high.
COLUMN_WEIGHT = 1.15

# The weight of the latent axes' histograms, as a share of the distance between neighbours.
# With 0.02, the divergence is 11 times as high.
LATENT_WEIGHT = 0.4

# A factor on that weight during the second visit to strata.
# With 1, the divergence on the letter data, stratified by class, is 2.3 times as high.
REBALANCING_LATENT_FACTOR = 7

# Long tails have their full weight in a subset of up to this many rows.
# With no weight, a lognormal total is 8% too low instead of 1.2%.
FULL_TAIL_SIZE = 150

# The weight of the histogram of isolation, as a share of the distance between neighbours.
# With none, a model's score on the housing data reads 1.8 points too high instead of 0.8.
ISOLATION_WEIGHT = 0.8

# The weight of the histogram of label disagreement, as a share of the typical distance between rows.
# With none, a model's score on a labelled subset of the housing data reads 0.6 points too high instead of 0.4.
DISAGREEMENT_WEIGHT = 0.5

# A subset of fewer rows gets as much work as one of this many.
# With 0, a subset of 100 rows has 12% more energy and 29% larger column distances.
SMALL_SIZE = 750

# More effort makes the pool grow by at most this factor, and the candidates and shards with it, as they take memory.
MAX_GROWTH = 2.3


class SearchBudget(NamedTuple):
    """The sizes that decide how much work the search does."""

    pool_factor: float
    candidates_per_slot: int
    shard_size: float
    sweeps: int
    early_sweeps: int  # How many of the sweeps all shards can run at once.
    # A larger search matches the histograms and the tails as well with less weight, and spends the rest on energy.
    weight_factor: float

    def shard_bytes(self, size: int) -> float:
        """Estimate the memory for the distances of one shard of a subset of `size` rows."""
        return 4 * min(size, self.shard_size) ** 2 * self.candidates_per_slot


def search_budget(size: int, effort: int = 1, max_growth: float = MAX_GROWTH) -> SearchBudget:
    """Return the sizes with which a subset of `size` rows takes about `effort` times the usual time.

    The exponents were chosen for the least energy at an effort of 8, with about the same column distances.
    """
    small = max(1, SMALL_SIZE / size)
    growth = min(effort**0.4, max_growth)
    sweeps = int(SWEEPS * small * effort / growth**0.6)
    return SearchBudget(
        pool_factor=POOL_FACTOR * small * growth,
        candidates_per_slot=int(CANDIDATES_PER_SLOT * small * growth**0.7),
        shard_size=MAX_SHARD_SIZE * growth**1.45,
        sweeps=sweeps,
        early_sweeps=round(sweeps * max(EARLY_SHARE, (1 - 1 / effort) / 2)),
        weight_factor=growth**-1.7,
    )
