"""Which pretrained model `--embed` means, and its files. Nothing here imports torch."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest, sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError
from coreset.runtime.progress import log, report_progress

PIXELS = "pixels"
DEFAULT_IMAGE_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"

_LIBRARIES = {"text": "sentence-transformers", "image": "timm"}  # each also owns its models on Hugging Face
_SETTINGS = ["*.json", "*vocab.txt", "*merges.txt", "*.model"]
_WEIGHTS = ["model*.safetensors", "[0-9]*/model.safetensors"]
_TELLING = ["*config*.json", "modules.json", "tokenizer.json", "*.safetensors"]  # the files that make a model itself
_PICKLES = (".bin", ".pt", ".pth", ".pkl", ".ckpt")


@dataclass(frozen=True)
class Pretrained:
    name: str  # on Hugging Face, or a folder's absolute path
    kind: str  # "text" or "image"
    folder: Path
    digest: str  # of its settings and weights


def choose_models(embed: str | None, kinds: Collection[str]) -> dict[str, Pretrained]:
    """The model for each of these kinds of column. Text with none is matched by its n-grams."""
    if embed and not kinds:
        raise CoresetError("--embed needs a text or image column, and none is matched. Name one with --as COLUMN=text.")
    names = [] if not embed else [embed] if Path(embed).is_dir() else [name.strip() for name in embed.split(",")]
    models = {model.kind: model for model in (find_model(name, kinds) for name in names)}
    if len(models) < len(names):
        raise CoresetError("--embed takes at most one model for text and one for images.")
    if "image" in kinds and "image" not in models:
        models["image"] = find_model(DEFAULT_IMAGE_MODEL, ["image"])
    return models


def find_model(name: str, kinds: Collection[str]) -> Pretrained:
    """From a folder or from Hugging Face's own cache. Only a model that is in neither is downloaded."""
    if name == PIXELS:
        return Pretrained(name, _suited(name, "image", kinds), Path(), PIXELS)
    if (folder := Path(name).expanduser()).is_dir():
        name = str(folder.absolute())
    elif re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        name = name if "/" in name else f"{_LIBRARIES[max(kinds)]}/{name}"
        folder = _at_hand(name) or _download(name, kinds)
    else:
        raise CoresetError(f'--embed "{name}" is neither a folder nor a name on Hugging Face, such as owner/model.')
    try:
        kind = _suited(name, _kind_of(name, folder), kinds)
        _check_safe(name, folder)
        return Pretrained(name, kind, folder, _digest(_stamps(folder)))
    except (OSError, LookupError, AttributeError, TypeError) as error:  # settings of another shape
        raise CoresetError(f"{name} is damaged: {first_line(error)}. Fetch the model again.") from error


def lacking(kind: str, cause: str = "is not installed") -> CoresetError:
    library, instead = _LIBRARIES[kind], "use --embed pixels" if kind == "image" else "leave out --embed"
    return CoresetError(
        f"{kind.title()} models need {library}, which {cause}. Run: pip install {library}, or {instead}."
    )


def first_line(error: Exception) -> str:
    return (str(error).strip().partition("\n")[0][:160] or type(error).__name__).rstrip(". ")


@contextmanager
def without_bars(are_shown: bool, hide: Callable[[], Any], show: Callable[[], Any]) -> Iterator[None]:
    """A library's own progress bars would draw over ours."""
    hide()
    try:
        yield
    finally:
        if are_shown:
            show()


def _at_hand(name: str) -> Path | None:
    try:
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(name, allow_patterns=_WEIGHTS, local_files_only=True))
    except (ImportError, OSError, ValueError):
        return None
    return folder if _has_weights(folder) else None


def _download(name: str, kinds: Collection[str]) -> Path:
    """The settings come first, so that a model that cannot be used costs no weights."""
    _require(kinds)
    log.warning("Downloading the model %s from Hugging Face. Later runs reuse it.", name)
    report_progress("Downloading")
    _require([_suited(name, _kind_of(name, _fetch(name, _SETTINGS)), kinds)])
    return _fetch(name, _SETTINGS + _WEIGHTS)


def _require(kinds: Collection[str]) -> None:
    if not any(find_spec(_LIBRARIES[kind].replace("-", "_")) for kind in kinds):
        raise lacking(max(kinds))


def _fetch(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download, utils

    try:
        with without_bars(
            not utils.are_progress_bars_disabled(), utils.disable_progress_bars, utils.enable_progress_bars
        ):
            return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # the hub's client and its HTTP library each have their own
        raise CoresetError(
            f"Cannot download the model {name}: {first_line(error)}. Give --embed another name, or a model's folder."
        ) from error


def _kind_of(name: str, folder: Path) -> str:
    if "architecture" in _read(folder / "config.json"):
        return "image"
    if any((folder / file).exists() for file in ("modules.json", "tokenizer.json", "tokenizer_config.json")):
        return "text"
    raise CoresetError(f"{name} is no model for sentence-transformers or timm. Give --embed one that is.")


def _suited(name: str, kind: str, kinds: Collection[str]) -> str:
    if kind not in kinds:
        wanted = max(kinds)
        raise CoresetError(
            f"--embed {name} is for {kind} columns, and the data has {wanted} columns only. "
            f"Name a {_LIBRARIES[wanted]} model, or leave out --embed."
        )
    return kind


def module_folders(folder: Path) -> list[Path]:
    """Where each part of a model lies, in order."""
    return [folder / module.get("path", "") for module in _read(folder / "modules.json")] or [folder]


def _check_safe(name: str, folder: Path) -> None:
    """The libraries trust a folder: they would import the code that it names, and unpickle its weights."""
    modules = _read(folder / "modules.json")
    has_code = any(not str(module.get("type")).startswith("sentence_transformers.") for module in modules)
    settings = " ".join(file.read_text(errors="replace") for file in folder.rglob("*config.json"))
    if has_code or re.search(r'"auto_map"|_implementation\w*"\s*:\s*"[^"]*/', settings):
        raise CoresetError(f"{name} brings code of its own, which is never run. Give --embed another model.")
    pickled = [place for place in module_folders(folder) if any(file.suffix in _PICKLES for file in place.glob("*"))]
    if not _has_weights(folder) or not all(map(_has_weights, pickled)):
        raise CoresetError(
            f"{name} lacks model.safetensors, and no other weights are read. Give --embed another model."
        )


def _has_weights(folder: Path) -> bool:
    shards = _read(folder / "model.safetensors.index.json")
    if shards:
        return all(file.endswith(".safetensors") and (folder / file).exists() for file in shards["weight_map"].values())
    return (module_folders(folder)[0] / "model.safetensors").exists()


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else []
    except (OSError, ValueError) as error:
        raise CoresetError(f"{path} is damaged: {first_line(error)}. Fetch the model again.") from error


def _stamps(folder: Path) -> tuple[tuple[Path, int, int], ...]:
    files = {file for pattern in _TELLING for at in ("", "[0-9]*/") for file in folder.glob(at + pattern)}
    return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files))


@lru_cache(8)
def _digest(stamps: tuple[tuple[Path, int, int], ...]) -> str:
    digest = sha256()
    for path, *_ in stamps:
        with path.open("rb") as file:
            digest.update(file_digest(file, "sha256").digest())
    return digest.hexdigest()
