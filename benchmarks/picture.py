"""Draw the README's picture: a dataset, a random sample of it, and a coreset of the same size.

    python -m benchmarks.picture [--output docs/images/sample.png]

The dataset is generated, with three clusters of unequal size. Every seed is 0.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import coreset

ROWS, SIZE = 20_000, 150
GREY, ORANGE, BLUE = "#c9cdd2", "#d9730d", "#1f66b3"


def make_dataset():
    rng = np.random.default_rng(0)
    cluster = rng.choice(3, ROWS, p=[0.55, 0.3, 0.15])
    centres, scales = np.array([[0, 0], [4.5, 2.5], [5, -2]]), np.array([[1.2, 1.2], [1.1, 0.7], [0.6, 0.6]])
    return pd.DataFrame(rng.normal(centres[cluster], scales[cluster]), columns=["x", "y"])


def draw(dataset, subsets):
    """Draw a panel for each subset: its rows over the dataset's, and below them the two histograms of x."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(2, len(subsets), sharex=True, sharey="row", height_ratios=[4, 1])
    bins = np.linspace(-4, 8, 25)
    for (points, histogram), (title, (rows, colour)) in zip(panels.T, subsets.items(), strict=True):
        points.scatter(dataset["x"], dataset["y"], s=3, color=GREY, linewidths=0)
        points.scatter(rows["x"], rows["y"], s=16, color=colour, linewidths=0)
        points.set(title=title, xlim=(-4, 8), ylim=(-4.2, 4.8))
        histogram.hist(dataset["x"], bins, density=True, color=GREY)
        histogram.hist(rows["x"], bins, density=True, color=colour, histtype="step", linewidth=1.8)
        points.set_axis_off()
        histogram.set_axis_off()
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", default="docs/images/sample.png")
    output, dataset = parser.parse_args().output, make_dataset()
    subsets = {
        f"df.sample({SIZE})": (dataset.sample(SIZE, random_state=0), ORANGE),
        f"coreset.select(df, {SIZE})": (coreset.select(dataset, SIZE).rows, BLUE),
    }
    draw(dataset, subsets).savefig(output, dpi=100)
    Image.open(output).convert("RGB").quantize(64).save(output, optimize=True)  # A palette makes the file much smaller.
