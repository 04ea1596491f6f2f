"""Run a pretrained model on the CPU or on a GPU.

Rounding depends on a batch's shape and on the threads that share it. So on the CPU a batch holds cells of one length,
is padded to a size that depends on that length alone, and runs on one thread, while the cores work on several batches.
A cell's embedding then depends neither on the other cells nor on the number of cores. A GPU gets large batches of cells
of similar length, and the cores prepare the next ones.
"""

import sys
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, IntArray
from coreset.errors import CoresetError, Option, first_line, pluralize
from coreset.features.image import open_image
from coreset.features.pretrained_files import (
    PIXELS,
    PretrainedModel,
    hidden_progress_bars,
    missing_library_error,
    module_folders,
)
from coreset.io.table import Table
from coreset.runtime.compute import (
    check_memory,
    current_limits,
    gpu_error,
    one_thread,
    thread_map,
    torch_device,
    torch_import_bytes,
)
from coreset.runtime.context import EmbeddingRuntime
from coreset.runtime.progress import log

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer

Cell = str | bytes  # A text, the path of an image, or the bytes of an image.
Float16Array = NDArray[np.float16]
_Features = dict[str, Any]  # The tensors and settings that sentence-transformers makes of some texts.

_MODULES = {"text": "sentence_transformers", "image": "timm"}
_LIBRARY_BYTES = 250 * 10**6  # The memory that importing one of those adds to torch's.
_THUMBNAIL_SIDE = 16  # In pixels.
_THUMBNAILS_PER_BATCH = 64
_CPU_BATCH_TOKENS = 256  # Larger batches are hardly faster on one core, and need more padding.
_CPU_BATCH_IMAGES = 4
_GPU_BATCH_TOKENS = 32_768
_GPU_BATCH_IMAGES = 128
_GPU_BATCH_DIVISORS = (1, 8, 64)  # A GPU that runs out of memory is tried again with batches so many times smaller.
_MAX_TOKENS = 8_192  # No more of a text is read, whatever the model allows.
_MAX_CHARACTERS_PER_TOKEN = 16  # Texts are cut by this estimate first, so that tokenising a book is quick.
_USUAL_BYTES_PER_TOKEN = 4
_MIN_TOKENS_PER_TEXT = 32  # A shorter text counts as this long, which bounds the number of texts in a batch.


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
    if not _load_network.cache_info().currsize:
        _check_memory_to_load(model)
    failures = runtime.shared.gpu_failures
    is_pending = np.ones(len(cells), bool)
    while is_pending.any():
        device = torch_device("cpu" if len(failures) >= len(_GPU_BATCH_DIVISORS) else runtime.device)
        divisor = 1 if device.type == "cpu" else _GPU_BATCH_DIVISORS[len(failures)]
        pending = np.flatnonzero(is_pending)
        pending_cells = [cells[index] for index in pending.tolist()]
        try:
            network = _load_network(model, device)
            for indices, vectors in network.embed(pending_cells, table, runtime.jobs, divisor):
                is_pending[pending[indices]] = False
                yield EmbeddedBatch(pending[indices], vectors)
        except Exception as error:  # Some of torch's errors for a GPU have no base class but this one.
            if device.type == "cpu" or isinstance(error, CoresetError):
                raise
            _record_gpu_failure(error, model, device, runtime)


def _check_memory_to_load(model: PretrainedModel) -> None:
    """The weights are in memory up to three times while the model is loaded and checked."""
    needed = torch_import_bytes() + 3 * sum(file.stat().st_size for file in model.folder.glob("*.safetensors"))
    if _MODULES[model.kind] not in sys.modules:
        needed += _LIBRARY_BYTES
    check_memory(needed, current_limits().memory, model.name)


def _record_gpu_failure(
    error: Exception, model: PretrainedModel, device: "torch.device", runtime: EmbeddingRuntime
) -> None:
    """Move on to smaller batches if those may help, and otherwise to the CPU, unless the user named the device."""
    failures = runtime.shared.gpu_failures
    is_full = "out of memory" in str(error)  # Only CUDA's allocator has a class for this, and Apple's has not.
    attempts_left = len(_GPU_BATCH_DIVISORS) - len(failures)
    if is_full and attempts_left > 1:
        failures.append(first_line(error))
        return
    _load_network.cache_clear()  # This frees the GPU's memory.
    if runtime.device != "auto":
        raise gpu_error(device, model.name, error) from error
    failures += [first_line(error)] * attempts_left
    log.warning("%s runs on the CPU, because the %s device failed: %s.", model.name, device.type, failures[-1])


def _embed_thumbnails(cells: Sequence[Cell], table: Table, jobs: int) -> Iterator[EmbeddedBatch]:
    """Use the pixels of a thumbnail, from 0 to 1, as each image's embedding."""

    def embed_batch(indices: IntArray) -> EmbeddedBatch:
        size = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
        pixels = np.array([open_image(cells[index], table, 4 * _THUMBNAIL_SIDE).resize(size) for index in indices])
        return EmbeddedBatch(indices, (pixels.reshape(len(indices), -1) / 255).astype(np.float16))

    batches = np.array_split(np.arange(len(cells)), len(cells) // _THUMBNAILS_PER_BATCH + 1)
    return thread_map(embed_batch, batches, jobs)


class _Network(ABC):
    """A loaded model. Several threads may call it at once."""

    model: "torch.nn.Module"

    def __init__(self, device: "torch.device") -> None:
        self.device = device
        self.is_on_cpu = device.type == "cpu"
        self._device_lock = nullcontext() if self.is_on_cpu else Lock()  # Threads take turns on a GPU.

    @abstractmethod
    def embed(self, cells: Sequence[Cell], table: Table, jobs: int, divisor: int) -> Iterator[EmbeddedBatch]:
        """Yield the embeddings of all the cells. On a GPU, the usual batch size is divided by `divisor`."""

    @abstractmethod
    def forward(self, inputs: Any) -> "torch.Tensor":
        """Move the inputs to the device, and return the model's embeddings, with shape (cells, width)."""

    def run(self, inputs: object) -> Float16Array:
        """Return embeddings with the norm 1, since these models are trained for cosine similarity."""
        import torch

        torch.set_num_threads(1)  # Some of torch's libraries keep this setting for each thread.
        with self._device_lock, torch.inference_mode():
            embeddings = torch.nn.functional.normalize(self.forward(inputs).float())
            return embeddings.nan_to_num().half().cpu().numpy()


class _TokenizedBatch(NamedTuple):
    indices: IntArray  # The positions of the texts among all texts. The features may have more rows, as padding.
    features: _Features


class _TextNetwork(_Network):
    """A sentence-transformers model."""

    model: "SentenceTransformer"

    def __init__(self, sentence_transformers: ModuleType, folder: Path, device: "torch.device") -> None:
        super().__init__(device)
        with _quiet_transformers():
            self.model = sentence_transformers.SentenceTransformer(
                str(folder),
                device="cpu",
                local_files_only=True,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            ).eval()
            _check_no_weights_missing(_missing_text_weights(self.model, folder))
        self.prompt = self.model.prompts.get(self.model.default_prompt_name or "") or ""
        self.max_tokens = int(min(self.model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS))
        self.max_characters = _MAX_CHARACTERS_PER_TOKEN * self.max_tokens

    def embed(self, cells: Sequence[Cell], table: Table, jobs: int, divisor: int) -> Iterator[EmbeddedBatch]:
        """Tokenise each text once, in this thread, while other threads run the model."""
        are_truncated = np.array([len(text) > self.max_characters for text in cells])

        def embed_batch(batch: _TokenizedBatch) -> EmbeddedBatch:
            vectors = self.run(batch.features)[: len(batch.indices)]
            return EmbeddedBatch(batch.indices, np.column_stack([vectors, are_truncated[batch.indices]]))

        batches = self._tokenize(cells, _GPU_BATCH_TOKENS // divisor, are_truncated)
        with one_thread():
            if self.is_on_cpu:
                yield from thread_map(embed_batch, _regroup_by_length(batches), jobs, spare=jobs)
            else:
                yield from thread_map(embed_batch, batches, min(2, jobs))

    def forward(self, inputs: _Features) -> "torch.Tensor":
        on_device = {name: value.to(self.device) if hasattr(value, "to") else value for name, value in inputs.items()}
        return self.model(on_device)["sentence_embedding"]

    def _tokenize(
        self, cells: Sequence[Cell], batch_tokens: int, are_truncated: BoolArray
    ) -> Iterator[_TokenizedBatch]:
        """Yield padded batches of about so many tokens, longest first, and flag the texts that are truncated."""
        tokenize = getattr(self.model, "preprocess", None) or self.model.tokenize  # Older releases use the second name.
        texts = [self.prompt + str(text)[: self.max_characters] for text in cells]
        sizes = np.array([len(text.encode()) for text in texts])
        remaining = np.argsort(-sizes, kind="stable")
        while len(remaining):
            tokens = min(self.max_tokens, sizes[remaining[0]] // _USUAL_BYTES_PER_TOKEN)
            indices, remaining = np.split(remaining, [max(1, batch_tokens // max(_MIN_TOKENS_PER_TEXT, tokens))])
            features = tokenize([texts[index] for index in indices])
            if encodings := getattr(features, "encodings", None):
                are_truncated[indices] |= [bool(encoding.overflowing) for encoding in encodings]
            elif "attention_mask" in features:  # This tokenizer does not tell, so a full window counts as truncated.
                are_truncated[indices] |= features["attention_mask"].sum(1).numpy() >= self.max_tokens
            yield _TokenizedBatch(indices, dict(features))


def _regroup_by_length(batches: Iterable[_TokenizedBatch]) -> Iterator[_TokenizedBatch]:
    """Yield the same texts in batches of one length each, whose size depends on that length alone."""
    import torch

    def join(length: int) -> _TokenizedBatch:
        indices, rows = zip(*waiting.pop(length), strict=True)
        padded = [rows[position % len(rows)] for position in range(max(1, _CPU_BATCH_TOKENS // length))]
        tensors = {name: torch.from_numpy(np.stack([row[name] for row in padded])) for name in rows[0]}
        return _TokenizedBatch(np.array(indices), batch.features | tensors)

    waiting: dict[int, list[tuple[int, dict[str, IntArray]]]] = defaultdict(list)
    for batch in batches:
        if "attention_mask" not in batch.features:  # Static embeddings are looked up, whatever the batch holds.
            yield batch
            continue
        masks = batch.features["attention_mask"].numpy().astype(bool)
        masks[:, 0] |= ~masks.any(1)  # A text of no tokens keeps one of padding.
        arrays = {name: value.numpy() for name, value in batch.features.items() if np.shape(value) == masks.shape}
        for row, (index, mask) in enumerate(zip(batch.indices.tolist(), masks, strict=True)):
            length = int(mask.sum())
            waiting[length].append((index, {name: array[row, mask] for name, array in arrays.items()}))
            if len(waiting[length]) >= _CPU_BATCH_TOKENS // length:
                yield join(length)
    yield from map(join, list(waiting))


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
        self.model = model.to(memory_format=torch.channels_last).eval()
        config = timm.data.resolve_model_data_config(self.model)
        _, height, width = config["input_size"]
        self.size = width, height
        self.interpolation = timm.data.transforms.str_to_pil_interp(config["interpolation"])
        self.mean, self.deviation = (torch.tensor(config[name]).view(-1, 1, 1) for name in ("mean", "std"))

    def embed(self, cells: Sequence[Cell], table: Table, jobs: int, divisor: int) -> Iterator[EmbeddedBatch]:
        """Each thread decodes a batch and runs it. Pillow releases the GIL, so the decoding fills the cores."""
        size = _CPU_BATCH_IMAGES if self.is_on_cpu else _GPU_BATCH_IMAGES // divisor
        batches = np.split(np.arange(len(cells)), range(size, len(cells), size))
        with one_thread():
            yield from thread_map(partial(self._embed_batch, cells, table), batches, jobs, spare=jobs)

    def _embed_batch(self, cells: Sequence[Cell], table: Table, indices: IntArray) -> EmbeddedBatch:
        padded_size = _CPU_BATCH_IMAGES if self.is_on_cpu else len(indices)
        pixels = np.zeros((padded_size, *self.size[::-1], 3), np.uint8)
        for position, index in enumerate(indices.tolist()):
            pixels[position] = open_image(cells[index], table, max(self.size)).resize(self.size, self.interpolation)
        return EmbeddedBatch(indices, self.run(pixels)[: len(indices)])

    def forward(self, inputs: NDArray[np.uint8]) -> "torch.Tensor":
        """The pixels travel as bytes, with shape (images, height, width, 3), and are scaled on the device."""
        import torch

        pixels = torch.from_numpy(inputs).to(self.device).permute(0, 3, 1, 2).float().div_(255)
        return self.model(pixels.sub_(self.mean.to(self.device)).div_(self.deviation.to(self.device)))


@lru_cache(2)
def _load_network(model: PretrainedModel, device: "torch.device") -> _Network:
    is_text = model.kind == "text"
    try:
        library = import_module(_MODULES[model.kind])
    except ModuleNotFoundError as error:
        raise missing_library_error(model.kind) from error
    except (ImportError, RuntimeError) as error:
        raise missing_library_error(model.kind, f"fails to import ({first_line(error)})") from error
    try:
        network = (_TextNetwork if is_text else _ImageNetwork)(library, model.folder, device)
    except Exception as error:  # The libraries raise all sorts of errors for damaged or foreign files.
        raise CoresetError(
            f"Cannot load {model.name}: {first_line(error)}. Give ", Option("embed"), " another model."
        ) from error
    with warnings.catch_warnings(action="ignore"):  # torch describes an unsupported GPU at length, and fails later.
        network.model.to(device)
    return network
