"""Write the method's own file: a row for each MNIST image, 784 pixels then the digit, parted by tabs.

    python -m benchmarks.mnist_text SOURCE mnist_10000.txt

SOURCE is the folder of the usual download (train-images-idx3-ubyte and train-labels-idx1-ubyte, gzipped or not), or
an .npz with x and y, or x_train and y_train.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np


def read_mnist(source):
    if source.is_dir():
        return _read_idx(source, "train-images", header=16).reshape(-1, 784), _read_idx(
            source, "train-labels", header=8
        )
    with np.load(source) as arrays:
        pixels, digits = (arrays[name if name in arrays else f"{name}_train"] for name in "xy")
    return pixels.reshape(-1, 784), digits


def _read_idx(folder, name, header):
    path = min(folder.glob(f"{name}*ubyte*"))
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return np.frombuffer(content, np.uint8, offset=header)


def write_text(pixels, digits, path):
    np.savetxt(path, np.column_stack([pixels, digits]), fmt="%d", delimiter="\t", header="784 pixels, then the digit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    write_text(*(part[: arguments.rows] for part in read_mnist(arguments.source)), arguments.output)
