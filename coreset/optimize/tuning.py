"""The search's tuning constants. Each comment gives what `python -m benchmarks.ablations` finds with another value.

Energy, column gaps and the divergence are those of six public tables, unless a comment names other data.
The encoder is `pca`.
"""

# The reference is thinned to so many rows for each of the subset's. With 6, energy and column gaps are 3% higher.
POOL_FACTOR = 12
# It keeps about so many rows of each compact cell. With plain random thinning, energy on skin is 5 times as high.
THINNING_CELL = 8
# Before that, plain random thinning goes down to so many. Without it, 100 of a million rows take 1.5 times as long.
ROUGH_FACTOR = 300
# Candidates for each row of the subset. With 2, energy is 4% higher and column gaps 9%.
CANDIDATES = 4

# The most rows of the subset in a shard. With 200, energy is 4% higher and column gaps 13%.
SHARD_ROWS = 500
# A stratum that is owed so many rows is matched by itself. Otherwise monthly means are 10% off, and not 1.5%.
LEAST_ALONE = 32
# Shards are swapped in at most so many turns. In one, column gaps are 50% higher.
WAVES = 16

# Sweeps over a shard's slots. With 3, energy is 3% higher and column gaps 5%.
SWEEPS = 8
# The loss that a swap may bring at first, as a share of the distance between neighbours. With 0, gaps are 5% higher.
SLACK = 0.3

# The columns' weight, as a share of the usual distance between rows. With none, column gaps are 2.7 times as high.
COLUMN_WEIGHT = 1.15
# The latent axes', beside that between neighbours. With 0.02, the divergence is 11 times as high.
LATENT_WEIGHT = 0.4
# A factor for it on the second visit to strata. With 1, the divergence on letter by class is 2.3 times as high.
MENDING_STRESS = 7
# Tails have their full weight in a subset of up to so many rows. With none, a lognormal total is 8% low, and not 1.2%.
TAIL_ROWS = 150
# Isolation's, beside that between neighbours too. With none, scores on housing read 1.8 points high, not 0.8.
ISOLATION_WEIGHT = 0.8
# That of the label's disagreement, beside the usual distance. With none, they read 0.6 high with the label, not 0.4.
DISAGREEMENT_WEIGHT = 0.5


def effort(size: int) -> float:
    """A subset of less than a shard and a half gets that much time: so many times the pool, candidates and sweeps.

    Without this, 100 rows have 12% more energy and 29% larger column gaps.
    """
    return max(1, 1.5 * SHARD_ROWS / size)
