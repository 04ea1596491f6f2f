"""The model file: safetensors, with the arrays as tensors and everything else as JSON in its metadata."""

import json
from contextlib import suppress
from dataclasses import fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from coreset.errors import CoresetError
from coreset.features.categorical import CategoricalAxis
from coreset.features.embedder import Embedder
from coreset.features.magnitudes import Magnitudes
from coreset.features.numeric import NumericAxis
from coreset.features.projection import Projection
from coreset.features.space import Block, FeatureSpace
from coreset.features.type_inference import Column
from coreset.io.value_formats import ValueFormat
from coreset.model.encoder import Encoder, EncoderInputs
from coreset.model.frequencies import FrequencyVectors
from coreset.model.profile import ColumnSketch, Histograms, Profile
from coreset.sources import local_file

FORMAT_VERSION = 2
SUFFIX = ".safetensors"
_KEY = "coreset"
_MODEL_TAG = "Reference"  # The tag of the outermost object, which is the model itself.
NOT_STORED = {"stored": False}  # The metadata of a dataclass field that files leave out.
# The only classes that a file can hold, by the tag that the file has for each. The tags are part of the format.
_CLASSES: dict[str, type] = {
    "Counts": FrequencyVectors,
    "Profile": Profile,
    "Survey": Histograms,
    "Sketch": ColumnSketch,
    "Encoder": Encoder,
    "Inputs": EncoderInputs,
    "Space": FeatureSpace,
    "Block": Block,
    "Projection": Projection,
    "Embedder": Embedder,
    "Magnitudes": Magnitudes,
    "Numbers": NumericAxis,
    "Categories": CategoricalAxis,
    "Column": Column,
    "Spelling": ValueFormat,
}
_TAGS = {stored_class: tag for tag, stored_class in _CLASSES.items()}
# A file's field names are part of the format too. For each tag, these are the attributes that it stores under another.
_STORED_NAMES: dict[str, dict[str, str]] = {
    _MODEL_TAG: {
        "latent_scale": "standard",
        "error_axis": "error",
        "sample_size": "sampled",
        "settings": "options",
        "frequencies": "counts",
    },
    "Profile": {"cluster_centres": "centres", "histograms": "survey", "training_counts": "trained"},
    "Sketch": {"sample_size": "rows", "term_counts": "terms", "novelty_counts": "novelty"},
    "Encoder": {"encoder_layers": "encoding", "decoder_layers": "decoding", "uses_sigmoid": "squashed"},
    "Inputs": {"one_hot_axes": "level_axes", "one_hot_bins": "level_bins", "one_hot_values": "level_heights"},
    "Space": {"constant": "still", "coordinate_weights": "stretch"},
    "Block": {"summary_axes": "summaries"},
    "Embedder": {"model_digest": "digest", "idf": "rarity", "image_digest": "linked", "scaler": "magnitudes"},
    "Magnitudes": {"limit": "most"},
    "Categories": {"case_sensitive": "cased", "squared_distance": "gap"},
    "Column": {"format": "spelling", "case_sensitive": "cased", "is_sequential": "advancing"},
    "Spelling": {"value_type": "kind", "date_order": "order", "notation": "form"},
}


def to_bytes(fitted_model: object) -> bytes:
    tensors: dict[str, Any] = {}
    model = _pack_fields(fitted_model, _MODEL_TAG, tensors)
    header = {"version": FORMAT_VERSION, "sha256": _digest(model, tensors), "model": model}
    return bytes(save(tensors, {_KEY: json.dumps(header)}))


def is_model_file(path: Path) -> bool:
    """By its first bytes: the header's length, then JSON. The usual extension vouches for a damaged or absent file."""
    with suppress(OSError, ValueError):
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                if file.read(10)[4:] == b'\0\0\0\0{"':
                    return True
    return path.suffix.lower() == SUFFIX


def load_model_fields(path: Path) -> dict[str, Any]:
    """Return the stored fields of a `FittedModel`, by their present names."""
    with local_file(path) as local:
        return _load_file(local)


def _load_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise CoresetError(f"There is no model file {path}. Make one with: coreset fit DATA -o {path}")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = header["version"]
        if 1 <= version <= FORMAT_VERSION and header["sha256"] == _digest(header["model"], tensors):
            return _unpack_fields(_migrated(header["model"], version), tensors)
        is_later = version > FORMAT_VERSION
    except (SafetensorError, OSError, ValueError, KeyError, TypeError):
        is_later = False
    if is_later:
        raise CoresetError(
            f"{path} has model format {version}, and this coreset reads {FORMAT_VERSION}. Upgrade coreset."
        )
    raise CoresetError(
        f"{path} is damaged, or is no coreset model. Make it again with: coreset fit DATA -o {path} --force"
    )


def _migrated(model: dict[str, Any], version: int) -> dict[str, Any]:
    """Format 1 has two fields that nothing reads, and lacks some that have defaults."""
    if version == 1:
        del model["fields"]["centre"], model["fields"]["rings"]
    return model


def _pack(value: Any, tensors: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        tensors[str(len(tensors))] = np.ascontiguousarray(value)
        return {"tensor": str(len(tensors) - 1)}
    if is_dataclass(value):
        return _pack_fields(value, _TAGS[type(value)], tensors)
    if isinstance(value, list | tuple):
        return [_pack(item, tensors) for item in value]
    return {"plain": value} if isinstance(value, dict) else value


def _pack_fields(value: Any, tag: str, tensors: dict[str, Any]) -> dict[str, Any]:
    stored_names = _STORED_NAMES.get(tag, {})
    names = [item.name for item in fields(value) if item.metadata != NOT_STORED]
    packed = {stored_names.get(name, name): _pack(getattr(value, name), tensors) for name in names}
    return {"class": tag, "fields": packed}


def _unpack_fields(packed: dict[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
    attributes = {stored: name for name, stored in _STORED_NAMES.get(packed["class"], {}).items()}
    return {attributes.get(name, name): _unpack(item, tensors) for name, item in packed["fields"].items()}


def _unpack(value: Any, tensors: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "class" in value:
        return _CLASSES[value["class"]](**_unpack_fields(value, tensors))
    return tensors[value["tensor"]] if "tensor" in value else value["plain"]


def _digest(model: Any, tensors: dict[str, Any]) -> str:
    digest = sha256(json.dumps(model).encode())
    for name in sorted(tensors):
        digest.update(repr((tensors[name].dtype.str, tensors[name].shape)).encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
