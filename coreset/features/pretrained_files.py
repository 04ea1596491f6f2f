"""Find the files of a pretrained model, download them if necessary, and check that they are safe to load.

Text models are those of sentence-transformers, and image models are those of timm. Nothing here imports torch, so a run
whose embeddings are all cached never does.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError, Option, first_line
from coreset.io.files import hash_file
from coreset.runtime.progress import log, report_progress

PIXELS = "pixels"  # This name stands for a thumbnail's pixels, in place of a model's embedding.
DEFAULT_IMAGE_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"

_LIBRARIES = {"text": "sentence-transformers", "image": "timm"}  # Each is also its models' owner on Hugging Face.
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_CONFIG_PATTERNS = ["*.json", "*vocab.txt", "*merges.txt", "*.model"]
_WEIGHT_PATTERNS = ["model*.safetensors", "[0-9]*/model.safetensors"]
_HASHED_PATTERNS = ["*config*.json", "modules.json", "tokenizer.json", "*.safetensors"]  # These identify a model.
_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".pkl", ".ckpt")
_REMOTE_CODE = re.compile(r'"auto_map"|_implementation\w*"\s*:\s*"[^"]*/')  # How a config names code to import.
_EMBED = Option("embed")


@dataclass(frozen=True)
class PretrainedModel:
    """A model whose files are on this machine and have been checked."""

    name: str  # Its name on Hugging Face, or the absolute path of its folder.
    kind: str  # The column type that it embeds: "text" or "image".
    folder: Path
    digest: str  # A hash of its configuration and weights.


def choose_models(embed: str | None, column_kinds: Collection[str]) -> dict[str, PretrainedModel]:
    """Return the model for text and the one for images, for a table that has these column types.

    `embed` is the user's choice: a folder, or names separated by commas. Images have a default model. Text has none.
    """
    kinds = _LIBRARIES.keys() & column_kinds
    models = {}
    if embed:
        if not kinds:
            raise CoresetError(
                _EMBED,
                " needs a text or image column, but none was found. Leave it out, or declare one with ",
                Option("kinds"),
                ".",
            )
        names = [embed] if Path(embed).is_dir() else [name.strip() for name in embed.split(",")]
        for name in names:
            model = find_model(name, kinds)
            models[model.kind] = model
        if len(models) < len(names):
            raise CoresetError(_EMBED, " takes at most one model for text and one for images.")
    if "image" in kinds and "image" not in models:
        models["image"] = find_model(DEFAULT_IMAGE_MODEL, ["image"])
    return models


def find_model(name: str, kinds: Collection[str]) -> PretrainedModel:
    """Return a model for one of these column types, from a folder or Hugging Face's cache, or else download it."""
    if name == PIXELS:
        _check_kind(name, "image", kinds)
        return PretrainedModel(name, "image", Path(), PIXELS)
    folder = Path(name).expanduser()
    if folder.is_dir():
        name = str(folder.absolute())
    elif _HUB_NAME.fullmatch(name):
        if "/" not in name:
            name = f"{_LIBRARIES[_main_kind(kinds)]}/{name}"
        folder = _find_in_hub_cache(name) or _download(name, kinds)
    else:
        raise CoresetError(_EMBED, f' "{name}" is neither a folder nor a name on Hugging Face, such as owner/model.')
    try:
        kind = _detect_kind(name, folder)
        _check_kind(name, kind, kinds)
        _check_safe(name, folder)
        return PretrainedModel(name, kind, folder, _hash_model(folder))
    except (OSError, LookupError, AttributeError, TypeError) as error:  # The JSON may have any structure.
        raise CoresetError(f"{name} is damaged: {first_line(error)}. Download the model again.") from error


def module_folders(folder: Path) -> list[Path]:
    """Return the folder of each of a sentence-transformers model's modules. Any other model has just its own."""
    return [folder / module.get("path", "") for module in _read_json(folder / "modules.json")] or [folder]


def missing_library_error(kind: str, cause: str = "is not installed") -> CoresetError:
    """Return the error for a column type whose library cannot be imported."""
    library = _LIBRARIES[kind]
    alternative = ("use ", Option("embed", PIXELS)) if kind == "image" else ("leave out ", _EMBED)
    return CoresetError(
        f"{kind.title()} models need {library}, which {cause}. Run: pip install {library}, or ", *alternative, "."
    )


@contextmanager
def hidden_progress_bars(
    are_enabled: bool, disable: Callable[[], object], enable: Callable[[], object]
) -> Iterator[None]:
    """Switch off a library's progress bars for a while, because they would draw over ours."""
    disable()
    try:
        yield
    finally:
        if are_enabled:
            enable()


def _main_kind(kinds: Collection[str]) -> str:
    """Return the column type that a model is presumably meant for."""
    return "text" if "text" in kinds else "image"


def _find_in_hub_cache(name: str) -> Path | None:
    try:
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(name, allow_patterns=_WEIGHT_PATTERNS, local_files_only=True))
    except (ImportError, OSError, ValueError):
        return None
    return folder if _has_safetensors(folder) else None


def _download(name: str, kinds: Collection[str]) -> Path:
    """Download a model. Its configuration comes first, so that the weights of an unusable one are not fetched."""
    _require_any_library(kinds)
    log.warning("Downloading the model %s from Hugging Face. Later runs reuse it.", name)
    report_progress("Downloading")
    kind = _detect_kind(name, _download_files(name, _CONFIG_PATTERNS))
    _check_kind(name, kind, kinds)
    _require_any_library([kind])
    return _download_files(name, _CONFIG_PATTERNS + _WEIGHT_PATTERNS)


def _require_any_library(kinds: Collection[str]) -> None:
    if not any(find_spec(_LIBRARIES[kind].replace("-", "_")) for kind in kinds):
        raise missing_library_error(_main_kind(kinds))


def _download_files(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download, utils

    try:
        are_enabled = not utils.are_progress_bars_disabled()
        with hidden_progress_bars(are_enabled, utils.disable_progress_bars, utils.enable_progress_bars):
            return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub's client and its HTTP library have no base class in common.
        raise CoresetError(
            f"Cannot download the model {name}: {first_line(error)}. Give ",
            _EMBED,
            " another name, or a model's folder.",
        ) from error


def _detect_kind(name: str, folder: Path) -> str:
    """Return the column type that the model embeds."""
    if "architecture" in _read_json(folder / "config.json"):
        return "image"
    if any((folder / file).exists() for file in ("modules.json", "tokenizer.json", "tokenizer_config.json")):
        return "text"
    raise CoresetError(f"{name} is not a sentence-transformers or timm model. Give ", _EMBED, " one that is.")


def _check_kind(name: str, model_kind: str, column_kinds: Collection[str]) -> None:
    if model_kind not in column_kinds:
        needed = _main_kind(column_kinds)
        raise CoresetError(
            Option("embed", name),
            f" is for {model_kind} columns, but the dataset has only {needed} columns. "
            f"Name a {_LIBRARIES[needed]} model, or leave out ",
            _EMBED,
            ".",
        )


def _check_safe(name: str, folder: Path) -> None:
    """Refuse a model that could run code. The libraries would import any code that it names, and unpickle weights."""
    module_types = [str(module.get("type")) for module in _read_json(folder / "modules.json")]
    has_custom_module = any(not module_type.startswith("sentence_transformers.") for module_type in module_types)
    configs = " ".join(file.read_text(errors="replace") for file in folder.rglob("*config.json"))
    if has_custom_module or _REMOTE_CODE.search(configs):
        raise CoresetError(f"{name} needs to run code of its own, which is unsafe. Give ", _EMBED, " another model.")
    # A library falls back to a pickle wherever no safetensors file lies beside it.
    folders_with_pickles = [module for module in module_folders(folder) if _has_pickle(module)]
    if not all(map(_has_safetensors, [folder, *folders_with_pickles])):
        raise CoresetError(
            f"{name} has no model.safetensors, and other weight files are unsafe to load. Give ",
            _EMBED,
            " another model.",
        )


def _has_pickle(folder: Path) -> bool:
    return any(file.suffix in _PICKLE_SUFFIXES for file in folder.glob("*"))


def _has_safetensors(folder: Path) -> bool:
    """Return whether the weights are all there as safetensors, in one file or in shards."""
    if shard_index := _read_json(folder / "model.safetensors.index.json"):
        shards = shard_index["weight_map"].values()
        return all(shard.endswith(".safetensors") and (folder / shard).exists() for shard in shards)
    return (module_folders(folder)[0] / "model.safetensors").exists()


def _read_json(path: Path) -> Any:
    """Return a file's content, or an empty list if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else []
    except (OSError, ValueError) as error:
        raise CoresetError(f"{path} is damaged: {first_line(error)}. Download the model again.") from error


def _hash_model(folder: Path) -> str:
    """Hash the content of the files that identify the model."""
    files: set[Path] = set()
    for pattern in _HASHED_PATTERNS:
        files.update(folder.glob(pattern), folder.glob(f"[0-9]*/{pattern}"))
    return sha256(b"".join(map(hash_file, sorted(files)))).hexdigest()
