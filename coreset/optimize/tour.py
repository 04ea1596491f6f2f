"""Visit the shards in turn, and hand on the counts that the whole subset still lacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.optimize import tuning
from coreset.optimize.axes import Axes
from coreset.optimize.shard_energy import ShardEnergy
from coreset.optimize.shards import Shard
from coreset.runtime.compute import thread_map

Aim = Callable[
    [Shard], tuple[IntArray, Float64Array]
]  # the places and the mass of the rows whose counts a shard is to reach
Lack = list[Float64Array]  # for each family of axes, in rows


@dataclass(frozen=True)
class Tour:
    histograms: list[Axes]
    pinned: BoolArray
    jobs: int
    is_gentle: bool = False  # whether each shard makes up only its share of the lack, and not all that it can

    def match(self, shards: list[Shard], energies: Iterator[ShardEnergy], slacks: Float64Array) -> list[ShardEnergy]:
        """Each shard aims at its own part of the reference."""
        return self._visit(shards, energies, lambda shard: (shard.places, shard.mass), slacks)

    def mend(self, energies: list[ShardEnergy]) -> None:
        """Each shard keeps the counts that it has, and swaps only for those that the whole lacks."""
        shards, slacks = [energy.shard for energy in energies], np.zeros(tuning.SWEEPS // 2)
        self._visit(shards, iter(energies), lambda shard: (shard.chosen, np.ones(len(shard.chosen))), slacks)

    def _visit(
        self, shards: list[Shard], energies: Iterator[ShardEnergy], aim: Aim, slacks: Float64Array
    ) -> list[ShardEnergy]:
        """Many shards go in waves, whose members work side by side."""
        pinned = np.flatnonzero(self.pinned), np.ones(self.pinned.sum())
        places, mass = map(np.concatenate, zip(pinned, *map(aim, shards), strict=True))
        lack = [axes.wanted - axes.count(places, mass) for axes in self.histograms]
        visited: list[ShardEnergy] = []
        for numbers in np.array_split(np.arange(len(shards)), min(len(shards), tuning.WAVES)):
            wave = list(islice(energies, len(numbers)))
            sharers = len(shards) - len(visited) if self.is_gentle else len(wave)
            lower = partial(self._lower, aim, [counts / sharers for counts in lack], slacks)
            for gained in thread_map(lower, wave, min(self.jobs, len(wave))):
                lack = list(map(np.subtract, lack, gained))
            visited += wave
        return visited

    def _lower(self, aim: Aim, lack: Lack, slacks: Float64Array, energy: ShardEnergy) -> Lack:
        """Gives how far the shard's counts end above its aim."""
        places, mass = aim(energy.shard)
        aimed = [axes.count(places, mass) for axes in self.histograms]
        wanted = map(np.add, aimed, lack)
        energy.lower(
            [replace(axes, wanted=counts) for axes, counts in zip(self.histograms, wanted, strict=True)], slacks
        )
        return [axes.count(energy.shard.chosen) - counts for axes, counts in zip(self.histograms, aimed, strict=True)]
