"""The time of `--embed`, as a ratio to the bare library with its best batch size.

    python -m benchmarks.embedding_speed text --data FOLDER [--rows 10000] [--device cpu] [--jobs N] [--clock cpu]
    python -m benchmarks.embedding_speed images [--rows 2000] [--model timm/resnet18.a1_in1k]

The texts are banking77's questions, and the images are made-up JPEG files of 500 × 375 pixels. The library is
sentence-transformers' `encode`, or timm with a `DataLoader` that has a worker for each job. Its batch size is chosen
on an eighth of the rows. Then each side runs in a process of its own, imports included: the library only embeds, and
`coreset select` also chooses and writes 5% of the rows, with nothing cached.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODELS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "images": "timm/mobilenetv4_conv_small.e2400_r224_in1k"}
BATCH_SIZES = (8, 32, 128, 512)


def read_clock(clock):
    """Return the seconds on the wall, or the processor seconds of this process and its finished children."""
    return sum(os.times()[:4]) if clock == "cpu" else time.perf_counter()


def text_library(path, model, device, jobs):
    from sentence_transformers import SentenceTransformer

    texts, network = path.read_text().splitlines(), SentenceTransformer(model, device=device)
    return lambda step, batch_size: network.encode(texts[::step], batch_size=batch_size)


def image_library(path, model, device, jobs):
    import timm
    import torch
    from torch.utils.data import DataLoader, Subset
    from torchvision.datasets import ImageFolder

    network = timm.create_model(f"hf-hub:{model}", pretrained=True, num_classes=0).to(device).eval()
    images = ImageFolder(path, timm.data.create_transform(**timm.data.resolve_model_data_config(network)))

    @torch.inference_mode()
    def embed(step, batch_size):
        loader = DataLoader(Subset(images, range(0, len(images), step)), batch_size, num_workers=jobs * (jobs > 1))
        return torch.cat([network(batch.to(device)).cpu() for batch, _ in loader])

    return embed


def run_library(kind, path, model, device, jobs, clock, batch_size):
    """Embed everything with this batch size, or without one print the size that is quickest."""
    import torch

    torch.set_num_threads(jobs)
    embed = (text_library if kind == "text" else image_library)(Path(path), model, device, jobs)
    if batch_size:
        embed(1, batch_size)
        return
    embed(100, 8)
    seconds = {}
    for size in BATCH_SIZES:
        start = read_clock(clock)
        embed(8, size)
        seconds[size] = read_clock(clock) - start
    print(seconds, file=sys.stderr)
    print(min(seconds, key=seconds.get))


def make_input(given, folder):
    import numpy as np
    import pandas as pd
    from PIL import Image

    if given.kind == "text":
        texts = pd.read_csv(given.data / "banking77_train.csv.gz").text.str.split().str.join(" ").drop_duplicates()
        (folder / "texts.txt").write_text("\n".join(texts.sample(frac=1, random_state=0)[: given.rows or 10_000]))
        return folder / "texts.txt"
    rng = np.random.default_rng(0)
    for index in range(given.rows or 2_000):
        path = folder / f"images/class{index % 2}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8)).resize((500, 375)).save(path, quality=90)
    return folder / "images"


def main():
    import numpy as np

    import coreset
    from benchmarks.data import parser, print_table
    from benchmarks.timing import coreset_command

    arguments = parser(__doc__)
    arguments.add_argument("kind", choices=MODELS)
    arguments.add_argument("--rows", type=int)
    arguments.add_argument("--model")
    arguments.add_argument("--device", default="cpu")
    arguments.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    given = arguments.parse_args()
    model = given.model or MODELS[given.kind]

    def seconds(command):
        start = read_clock(given.clock)
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        return read_clock(given.clock) - start

    with tempfile.TemporaryDirectory() as scratch:
        path = make_input(given, Path(scratch))

        def library(batch_size):
            settings = [given.kind, str(path), model, given.device, given.jobs, given.clock, batch_size]
            return [sys.executable, "-m", "benchmarks.embedding_speed", json.dumps(settings)]

        coreset.select(np.random.default_rng(0).random((2_000, 300)), 100, encoder="pca", cache=False)  # It compiles.
        batch_size = int(subprocess.check_output(library(None)))
        options = "--size", "5%", "--embed", model, "--device", given.device, "--jobs", given.jobs, "--no-cache"
        options += "--output", Path(scratch) / f"subset{path.suffix}"
        ours, theirs = seconds(coreset_command("select", path, *options)), seconds(library(batch_size))
    print_table([{"best batch size": batch_size, "library": theirs, "coreset select": ours, "ratio": ours / theirs}])


if __name__ == "__main__":
    if sys.argv[-1].startswith("["):  # The library's process must not import what only the benchmark needs.
        run_library(*json.loads(sys.argv[-1]))
    else:
        main()
