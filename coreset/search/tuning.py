"""The search's tuning constants. Each comment gives what `python -m benchmarks.ablations` finds with another value.

Energy, column gaps and the divergence are those of six public tables, unless a comment names other data.
"""

# The reference is thinned to so many rows for each of the subset's. With 6, energy is 3% higher and column gaps 4%.
POOL_FACTOR = 12
# It keeps about so many rows of each compact cell. With plain random thinning, energy on skin is 3 times as high.
THINNING_CELL = 8
# Before that, plain random thinning goes down to so many. Without it, 100 of a million rows take 1.7 times as long.
ROUGH_FACTOR = 300
# Candidates for each row of the subset. With 2, energy is 3% higher and column gaps 12%.
CANDIDATES = 4

# The most rows of the subset in a shard. With 200, energy is 6% higher and column gaps 23%.
SHARD_ROWS = 500
# A stratum that is owed so many rows is matched by itself. Otherwise monthly means are 15% off, and not 0.9%.
LEAST_ALONE = 32
# Shards are swapped in at most so many turns. In one, column gaps are 30% higher.
WAVES = 16

# Sweeps over a shard's slots. With 3, energy is 3% higher and column gaps 9%.
SWEEPS = 8
# The loss that a swap may bring at first, as a share of the distance between neighbours. With 0, gaps are 6% higher.
SLACK = 0.3

# The columns' weight, as a share of the usual distance between rows. With none, column gaps are 2.6 times as high.
COLUMN_WEIGHT = 1.15
# The latent axes', beside that between neighbours. With 0.02, the divergence is 9 times as high, and no more.
LATENT_WEIGHT = 0.4
# A factor for it on the second visit to strata. With 1, the divergence on letter by class is 1.6 times as high.
MENDING_STRESS = 7
# Tails have their full weight in a subset of up to so many rows. With none, a lognormal total is 8% low, and not 0.7%.
TAIL_ROWS = 150
# Isolation's, beside that between neighbours too. With none, scores on housing read 1.5 points high, not 0.4.
ISOLATION_WEIGHT = 0.8
# That of the label's disagreement, beside the usual distance. With none, they read 0.7 high with the label, not 0.5.
DISAGREEMENT_WEIGHT = 0.5


def effort(size: int) -> float:
    """A subset of less than a shard and a half gets that much time: so many times the pool, the candidates and the sweeps.

    Without this, 100 rows have 10% more energy and 23% larger column gaps.
    """
    return max(1, 1.5 * SHARD_ROWS / size)
