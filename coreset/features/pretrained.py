"""Run a pretrained model, so that a cell's embedding depends neither on its neighbours nor on the number of cores.

Rounding follows a batch's shape and the threads that share it. So a batch holds cells of one length, is filled up to
a size that this length settles, and has one thread. The cores work on several batches at once.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.errors import CoresetError, pluralize
from coreset.features.image import ImageCell, open_image
from coreset.features.model_files import PIXELS, Pretrained, first_line, lacking, module_folders, without_bars
from coreset.io.table import Table
from coreset.runtime.compute import one_thread, thread_map, torch_device
from coreset.runtime.context import EmbeddingRuntime

Places = NDArray[np.int64]
Vectors = NDArray[np.float16]

_THUMBNAIL = 16  # pixels a side
_CPU_TOKENS, _GPU_TOKENS = 256, 4_096  # in a batch
_TOKENS_AN_IMAGE = 64
_MOST_TOKENS, _MOST_CHARACTERS_A_TOKEN = 8_192, 16
_MOST_MARKS = 4  # tokens that a tokenizer adds to a text


def embed(
    model: Pretrained, cells: Sequence[Any], table: Table, means: EmbeddingRuntime
) -> Iterator[tuple[Places, Vectors]]:
    """The embeddings a batch at a time, each with its cells' places. A text's ends with 1 if it was cut, or else 0."""
    if model.name == PIXELS:
        batches = np.array_split(np.arange(len(cells)), len(cells) // 64 + 1)
        yield from thread_map(lambda run: (run, _thumbnails([cells[at] for at in run], table)), batches, means.jobs)
        return
    network = _load(model, means.device)

    def run(batch: tuple[Places, int]) -> tuple[Places, Vectors]:
        places, size = batch
        return places, network([cells[at] for at in np.resize(places, size).tolist()], table)[: len(places)]

    with one_thread():
        yield from thread_map(run, _batches(network.lengths(cells), network.tokens), means.jobs)


def _batches(lengths: NDArray[np.int64], tokens: int) -> Iterator[tuple[Places, int]]:
    for length in np.unique(lengths).tolist():
        places, size = np.flatnonzero(lengths == length), max(1, tokens // max(1, length))
        yield from ((places[start : start + size], size) for start in range(0, len(places), size))


def _thumbnails(cells: list[ImageCell], table: Table) -> Vectors:
    small = [open_image(cell, table, 4 * _THUMBNAIL).resize((_THUMBNAIL, _THUMBNAIL)) for cell in cells]
    return (np.array(small).reshape(len(cells), -1) / 255).astype(np.float16)


class _Network:
    def __init__(self, device: Any) -> None:
        self.device, self.tokens = device, _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS
        self.turn: AbstractContextManager[Any] = nullcontext() if device.type == "cpu" else Lock()

    def __call__(self, cells: list[Any], table: Table) -> Vectors:
        """Of length 1, since these models are made to be compared by angle."""
        import torch

        torch.set_num_threads(1)  # some of torch's libraries keep this setting for each thread
        inputs = self.prepare(cells, table)
        with self.turn, torch.inference_mode():
            return torch.nn.functional.normalize(self.forward(inputs).float()).nan_to_num().half().cpu().numpy()

    def lengths(self, cells: Sequence[Any]) -> NDArray[np.int64]:
        return np.full(len(cells), _TOKENS_AN_IMAGE)

    def prepare(self, cells: list[Any], table: Table) -> Any:
        raise NotImplementedError

    def forward(self, inputs: Any) -> Any:
        raise NotImplementedError


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the bars and the tables that transformers prints as it loads."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with without_bars(logging.is_progress_bar_enabled(), logging.disable_progress_bar, logging.enable_progress_bar):
            yield
    finally:
        logging.set_verbosity(verbosity)


def _missing_weights(model: Any, folder: Path) -> Iterator[str]:
    """transformers tells of them, and sentence-transformers does not ask. No embedding uses the pooler's."""
    for module, place in zip(model, module_folders(folder), strict=False):
        if (network := getattr(module, "auto_model", None)) is not None:
            options = {"config": network.config, "use_safetensors": True, "local_files_only": True}
            _, report = type(network).from_pretrained(place, output_loading_info=True, **options)
            yield from (name for name in report["missing_keys"] if "pooler." not in name)


def _refuse_missing(names: Iterable[str]) -> None:
    if missing := sorted(names):
        raise ValueError(f"its files lack {pluralize(len(missing), 'weight')}, such as {missing[0]}")


class _TextNetwork(_Network):
    def __init__(self, library: Any, folder: str, device: Any) -> None:
        super().__init__(device)
        with _quietly():
            self.model = library.SentenceTransformer(
                folder,
                device=str(device),
                local_files_only=True,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            ).eval()
            _refuse_missing(_missing_weights(self.model, Path(folder)))
        self.prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
        self.longest = int(_MOST_CHARACTERS_A_TOKEN * min(self.model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS))
        self.tokenising = Lock()  # a tokenizer changes its own settings on every call

    def __call__(self, cells: list[Any], table: Table) -> Vectors:
        return np.column_stack([super().__call__(cells, table), self._are_cut(cells)])

    def _are_cut(self, texts: list[str]) -> NDArray[np.bool_]:
        """A token takes at least a byte, so short texts need not be read again."""
        window = self.model.max_seq_length or np.inf
        are_cut = np.array([len(text) > self.longest for text in texts])
        for place, text in enumerate(self.prompt + text for text in texts):
            if not are_cut[place] and len(text.encode()) + _MOST_MARKS > window:
                with self.tokenising:
                    are_cut[place] = len(self.model.tokenizer(text, verbose=False)["input_ids"]) > window
        return are_cut

    def lengths(self, cells: Sequence[Any]) -> NDArray[np.int64]:
        runs = (cells[start : start + 256] for start in range(0, len(cells), 256))
        masks = ((self.prepare(run).get("attention_mask"), len(run)) for run in runs)
        return np.concatenate(
            [np.ones(count, np.int64) if mask is None else mask.sum(1).numpy() for mask, count in masks]
        )

    def prepare(self, cells: Sequence[Any], table: Table | None = None) -> Any:
        tokenise = getattr(self.model, "preprocess", None) or self.model.tokenize  # its name in older releases
        with self.tokenising:
            return tokenise([self.prompt + text[: self.longest] for text in cells])

    def forward(self, inputs: Any) -> Any:
        moved = {name: part.to(self.device) if hasattr(part, "to") else part for name, part in inputs.items()}
        return self.model(moved)["sentence_embedding"]


class _ImageNetwork(_Network):
    def __init__(self, library: Any, folder: str, device: Any) -> None:
        import torch
        from safetensors.torch import load_file

        super().__init__(device)
        # Left to find the weights itself, timm may take a pickle that lies beside them.
        model, twin = (
            library.create_model(
                f"local-dir:{folder}",
                pretrained=True,
                pretrained_cfg_overlay={"source": "", "state_dict": load_file(f"{folder}/model.safetensors")},
                num_classes=0,
            )
            for _ in range(2)
        )
        # timm draws missing weights at random and does not say so, so they show as differences.
        _refuse_missing(name for name, part in model.named_parameters() if not part.equal(twin.get_parameter(name)))
        self.model = model.to(device, memory_format=torch.channels_last).eval()
        settings = library.data.resolve_model_data_config(self.model)
        self.transform = library.data.create_transform(**settings | {"crop_pct": 1.0, "crop_mode": "squash"})
        self.side = max(settings["input_size"])

    def prepare(self, cells: list[Any], table: Table) -> Any:
        import torch

        inputs = {cell: self.transform(open_image(cell, table, self.side)) for cell in dict.fromkeys(cells)}
        return torch.stack([inputs[cell] for cell in cells]).contiguous(memory_format=torch.channels_last)

    def forward(self, inputs: Any) -> Any:
        return self.model(inputs.to(self.device))


@lru_cache(2)
def _load(model: Pretrained, device: str) -> _Network:
    place, is_text = torch_device(device), model.kind == "text"
    try:
        library = import_module("sentence_transformers" if is_text else "timm")
    except ModuleNotFoundError as error:
        raise lacking(model.kind) from error
    except (ImportError, RuntimeError) as error:
        raise lacking(model.kind, f"fails to import ({first_line(error)})") from error
    try:
        return (_TextNetwork if is_text else _ImageNetwork)(library, str(model.folder), place)
    except Exception as error:  # whatever the library makes of damaged or foreign files
        raise CoresetError(f"Cannot load {model.name}: {first_line(error)}. Give --embed another model.") from error
