"""The search's tuning constants."""

POOL_FACTOR = 16
THINNING_CELL = 4
ROUGH_FACTOR = 300
CANDIDATES = 4
BALANCING_OFFERS = 16
SHARD_ROWS = 700
LEAST_ALONE = 32
SWEEPS = 8
SLACK = 0.3
COLUMN_WEIGHT = 1.0
WAVES = 8
LATENT_WEIGHT = 0.25
MENDING_STRESS = 5
TAIL_START = 3.0
TAIL_ROWS = 150
ISOLATION_WEIGHT = 0.8
DISAGREEMENT_WEIGHT = 0.5


def effort(size: int) -> float:
    """A subset of less than a shard is given a whole shard's time: so many times the pool, candidates and sweeps."""
    return max(1, SHARD_ROWS / size)
