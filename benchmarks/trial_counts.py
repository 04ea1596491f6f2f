"""What more trials buy, with and without refinement: a table, and a plot in benchmarks/results/.

python -m benchmarks.trial_counts --data FOLDER [--set mnist] [--seeds 3]
"""

import numpy as np
from matplotlib.figure import Figure

import coreset
from benchmarks import data
from benchmarks.labelled import Labelled
from benchmarks.quality import Energy
from benchmarks.timing import timed

TRIALS = (1, 10, 200, 1_000, 10_000)
FIGURES = ("divergence", "energy", "score", "seconds")


def measure(labelled, energy, size, trials, refine, seeds):
    found = []
    for seed in range(seeds):
        options = {"label": labelled.label, "trials": trials, "refine": refine, "seed": seed}
        selection, seconds = timed(lambda options=options: coreset.select(labelled.table, size, **options))
        found.append(
            (selection.divergence.coreset, energy(selection.indices), labelled.score(selection.indices), seconds)
        )
    return {
        "trials": trials,
        "refined": "yes" if refine else "no",
        **dict(zip(FIGURES, np.mean(found, 0).tolist(), strict=True)),
    }


def plot(rows, path):
    figure = Figure((12, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(FIGURES)), FIGURES, strict=True):
        for refined, label in (("no", "best trial"), ("yes", "refined")):
            axes.plot(TRIALS, [row[name] for row in rows if row["refined"] == refined], "o-", label=label)
        axes.set(title=name, xlabel="trials", xscale="log", yscale="log" if name == "divergence" else "linear")
    axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    parser = data.parser(__doc__)
    parser.add_argument("--set", default="mnist", choices=data.LABELS)
    parser.add_argument("--size", type=int, default=1_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    labelled = Labelled(arguments.data, data.names_in(arguments.data, [arguments.set])[0], most=10_000)
    energy = Energy(labelled.points)
    labelled.coreset(arguments.size, 0)  # so that every timed run finds the model cached
    rows = [
        measure(labelled, energy, arguments.size, trials, refine, arguments.seeds)
        for refine in (False, True)
        for trials in TRIALS
    ]
    data.print_table(rows)
    more = int(1.5 * arguments.size)
    print(f"{more:,} random rows score {labelled.random_scores(more).mean():.3f}")
    plot(rows, data.result_path("trial_counts.png"))
