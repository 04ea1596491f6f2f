"""Run a pretrained model, so that a cell's embedding depends neither on the other cells nor on the number of cores.

Rounding depends on a batch's shape and on the threads that share it. So a batch holds cells of one length, is padded
to a size that depends on that length alone, and runs on one thread. The cores work on several batches at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, IntArray
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.image import open_image
from coreset.features.pretrained_files import (
    PIXELS,
    PretrainedModel,
    first_line,
    hidden_progress_bars,
    missing_library_error,
    module_folders,
)
from coreset.io.table import Table
from coreset.runtime.compute import one_thread, thread_map, torch_device
from coreset.runtime.context import EmbeddingRuntime

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer

Cell = str | bytes  # A text, the path of an image, or the bytes of an image.
Float16Array = NDArray[np.float16]

_THUMBNAIL_SIDE = 16  # In pixels.
_THUMBNAILS_PER_BATCH = 64
_CPU_BATCH_TOKENS = 256
_GPU_BATCH_TOKENS = 4_096
_TOKENS_PER_IMAGE = 64  # An image counts as this many tokens towards a batch's size.
_MAX_TOKENS = 8_192  # No more of a text is read, whatever the model allows.
_MAX_CHARACTERS_PER_TOKEN = 16  # Texts are cut by this estimate first, so that tokenising a book is quick.
_MAX_SPECIAL_TOKENS = 4  # A tokenizer adds at most this many tokens to a text.
_TEXTS_PER_TOKENIZER_CALL = 256


class EmbeddedBatch(NamedTuple):
    indices: IntArray  # The positions of the embedded cells among all cells.
    vectors: Float16Array  # The shape is (cells, width).


def run_model(
    model: PretrainedModel, cells: Sequence[Cell], table: Table, runtime: EmbeddingRuntime
) -> Iterator[EmbeddedBatch]:
    """Yield the embeddings of the cells in batches. A text's vector has one more value: 1 if it was truncated, or 0."""
    if model.name == PIXELS:
        yield from _embed_thumbnails(cells, table, runtime.jobs)
        return
    network = _load_network(model, runtime.device)

    def embed_batch(batch: tuple[IntArray, int]) -> EmbeddedBatch:
        indices, padded_size = batch
        padded = [cells[index] for index in np.resize(indices, padded_size).tolist()]
        return EmbeddedBatch(indices, network.embed(padded, table)[: len(indices)])

    with one_thread():
        batches = _batch_by_length(network.count_tokens(cells), network.batch_tokens)
        yield from thread_map(embed_batch, batches, runtime.jobs)


def _batch_by_length(lengths: IntArray, batch_tokens: int) -> Iterator[tuple[IntArray, int]]:
    """Yield the indices of each batch, and the size that it must be padded to."""
    for length in np.unique(lengths).tolist():
        indices = np.flatnonzero(lengths == length)
        size = max(1, batch_tokens // max(1, length))
        for start in range(0, len(indices), size):
            yield indices[start : start + size], size


def _embed_thumbnails(cells: Sequence[Cell], table: Table, jobs: int) -> Iterator[EmbeddedBatch]:
    """Use the pixels of a thumbnail, from 0 to 1, as each image's embedding."""

    def embed_batch(indices: IntArray) -> EmbeddedBatch:
        images = (open_image(cells[index], table, min_side=4 * _THUMBNAIL_SIDE) for index in indices)
        pixels = np.array([image.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)) for image in images])
        return EmbeddedBatch(indices, (pixels.reshape(len(indices), -1) / 255).astype(np.float16))

    batches = np.array_split(np.arange(len(cells)), len(cells) // _THUMBNAILS_PER_BATCH + 1)
    return thread_map(embed_batch, batches, jobs)


class _Network(ABC):
    """A loaded model. Several threads may call it at once."""

    def __init__(self, device: "torch.device") -> None:
        is_cpu = device.type == "cpu"
        self.device = device
        self.batch_tokens = _CPU_BATCH_TOKENS if is_cpu else _GPU_BATCH_TOKENS
        self._device_lock = nullcontext() if is_cpu else Lock()  # Threads take turns on a GPU.

    def embed(self, cells: Sequence[Cell], table: Table) -> Float16Array:
        """Return embeddings with the norm 1, since these models are trained for cosine similarity."""
        import torch

        torch.set_num_threads(1)  # Some of torch's libraries keep this setting for each thread.
        inputs = self.preprocess(cells, table)
        with self._device_lock, torch.inference_mode():
            embeddings = torch.nn.functional.normalize(self.forward(inputs).float())
            return embeddings.nan_to_num().half().cpu().numpy()

    @abstractmethod
    def count_tokens(self, cells: Sequence[Cell]) -> IntArray:
        """Return each cell's length, by which batches are formed."""

    @abstractmethod
    def preprocess(self, cells: Sequence[Cell], table: Table) -> "dict[str, torch.Tensor]":
        """Return the model's inputs, on the CPU."""

    @abstractmethod
    def forward(self, inputs: "dict[str, torch.Tensor]") -> "torch.Tensor":
        """Return the model's embeddings, with shape (cells, width)."""


class _TextNetwork(_Network):
    """A sentence-transformers model."""

    def __init__(self, sentence_transformers: ModuleType, folder: Path, device: "torch.device") -> None:
        super().__init__(device)
        with _quiet_transformers():
            self.model = sentence_transformers.SentenceTransformer(
                str(folder),
                device=str(device),
                local_files_only=True,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            ).eval()
            _check_no_weights_missing(_missing_text_weights(self.model, folder))
        self.prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
        max_tokens = min(self.model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)
        self.max_characters = int(_MAX_CHARACTERS_PER_TOKEN * max_tokens)
        self._tokenizer_lock = Lock()  # A tokenizer changes its own settings on every call.

    def embed(self, cells: Sequence[Cell], table: Table) -> Float16Array:
        return np.column_stack([super().embed(cells, table), self._are_truncated(cells)])

    def count_tokens(self, cells: Sequence[Cell]) -> IntArray:
        counts = []
        for start in range(0, len(cells), _TEXTS_PER_TOKENIZER_CALL):
            texts = cells[start : start + _TEXTS_PER_TOKENIZER_CALL]
            mask = self._tokenize(texts).get("attention_mask")
            counts.append(np.ones(len(texts), np.int64) if mask is None else mask.sum(1).numpy())
        return np.concatenate(counts)

    def preprocess(self, cells: Sequence[Cell], table: Table) -> "dict[str, torch.Tensor]":
        return self._tokenize(cells)

    def forward(self, inputs: "dict[str, torch.Tensor]") -> "torch.Tensor":
        on_device = {name: value.to(self.device) if hasattr(value, "to") else value for name, value in inputs.items()}
        return self.model(on_device)["sentence_embedding"]

    def _tokenize(self, texts: Sequence[Cell]) -> "dict[str, torch.Tensor]":
        tokenize = getattr(self.model, "preprocess", None) or self.model.tokenize  # Older releases use the second name.
        with self._tokenizer_lock:
            return tokenize([self.prompt + str(text)[: self.max_characters] for text in texts])

    def _are_truncated(self, texts: Sequence[Cell]) -> BoolArray:
        max_tokens = self.model.max_seq_length or np.inf
        are_truncated = np.array([len(text) > self.max_characters for text in texts])
        for index in np.flatnonzero(~are_truncated).tolist():
            text = self.prompt + str(texts[index])
            # A token takes at least one byte, so a short text need not be tokenised again.
            if len(text.encode()) + _MAX_SPECIAL_TOKENS > max_tokens:
                with self._tokenizer_lock:
                    are_truncated[index] = len(self.model.tokenizer(text, verbose=False)["input_ids"]) > max_tokens
        return are_truncated


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide the progress bars and the tables that transformers prints as it loads a model."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        are_enabled = logging.is_progress_bar_enabled()
        with hidden_progress_bars(are_enabled, logging.disable_progress_bar, logging.enable_progress_bar):
            yield
    finally:
        logging.set_verbosity(verbosity)


def _missing_text_weights(model: "SentenceTransformer", folder: Path) -> Iterator[str]:
    """Yield the names of the weights that the files lack, except the pooler's, which no embedding uses.

    sentence-transformers does not ask transformers for this report, so each transformer is loaded once more.
    """
    for module, module_folder in zip(model, module_folders(folder), strict=False):
        transformer = getattr(module, "auto_model", None)
        if transformer is None:
            continue
        _, report = type(transformer).from_pretrained(
            module_folder,
            config=transformer.config,
            output_loading_info=True,
            use_safetensors=True,
            local_files_only=True,
        )
        yield from (name for name in report["missing_keys"] if "pooler." not in name)


def _check_no_weights_missing(missing_names: Iterable[str]) -> None:
    if missing := sorted(missing_names):
        raise ValueError(f"its files lack {pluralize(len(missing), 'weight')}, such as {missing[0]}")


class _ImageNetwork(_Network):
    """A timm model without its classifier."""

    def __init__(self, timm: ModuleType, folder: Path, device: "torch.device") -> None:
        import torch
        from safetensors.torch import load_file

        def load() -> "torch.nn.Module":
            # Left to find the weights itself, timm may take a pickle that lies beside them.
            overlay = {"source": "", "state_dict": load_file(f"{folder}/model.safetensors")}
            return timm.create_model(
                f"local-dir:{folder}", pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
            )

        super().__init__(device)
        # timm silently initialises missing weights at random, so they show as differences between two loads.
        model, twin = load(), load()
        _check_no_weights_missing(
            name for name, weights in model.named_parameters() if not weights.equal(twin.get_parameter(name))
        )
        self.model = model.to(device, memory_format=torch.channels_last).eval()
        config = timm.data.resolve_model_data_config(self.model)
        without_cropping = {"crop_pct": 1.0, "crop_mode": "squash"}
        self.transform = timm.data.create_transform(**(config | without_cropping))
        self.side = max(config["input_size"])

    def count_tokens(self, cells: Sequence[Cell]) -> IntArray:
        return np.full(len(cells), _TOKENS_PER_IMAGE)

    def preprocess(self, cells: Sequence[Cell], table: Table) -> "dict[str, torch.Tensor]":
        import torch

        # Padding repeats cells, and each is decoded only once.
        images = {cell: self.transform(open_image(cell, table, self.side)) for cell in dict.fromkeys(cells)}
        return {"pixels": torch.stack([images[cell] for cell in cells]).contiguous(memory_format=torch.channels_last)}

    def forward(self, inputs: "dict[str, torch.Tensor]") -> "torch.Tensor":
        return self.model(inputs["pixels"].to(self.device))


@lru_cache(2)
def _load_network(model: PretrainedModel, device_name: str) -> _Network:
    device = torch_device(device_name)
    is_text = model.kind == "text"
    try:
        library = import_module("sentence_transformers" if is_text else "timm")
    except ModuleNotFoundError as error:
        raise missing_library_error(model.kind) from error
    except (ImportError, RuntimeError) as error:
        raise missing_library_error(model.kind, f"fails to import ({first_line(error)})") from error
    try:
        return _TextNetwork(library, model.folder, device) if is_text else _ImageNetwork(library, model.folder, device)
    except Exception as error:  # The libraries raise all sorts of errors for damaged or foreign files.
        raise CoresetError(
            f"Cannot load {model.name}: {first_line(error)}. Give ", Option("embed"), " another model."
        ) from error
