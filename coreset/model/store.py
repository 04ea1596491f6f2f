"""Convert a fitted model to the bytes of a model file, and read its fields back.

A model file is in the safetensors format, so loading one runs no code. The model's arrays are its tensors. Everything
else is JSON in its metadata, beside the format's version and a checksum. In that JSON, an array is {"tensor": name}, a
dict is {"plain": dict}, and a dataclass is {"class": tag, "fields": {...}}.
"""

import json
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from coreset.errors import CoresetError
from coreset.io.files import database_header, read_start
from coreset.sources import local_file

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FORMAT_VERSION = 3
SUFFIX = ".safetensors"
NOT_STORED = {"stored": False}  # A dataclass field with this metadata is left out of files.
_METADATA_KEY = "coreset"
_MODEL_TAG = "Reference"  # The tag of the outermost object, which is the `FittedModel`.

_Json = Any  # Whatever `json.loads` returns.
_Tensors = dict[str, NDArray[np.generic]]

# These are the only classes that a stored model can hold. The tags are part of the format, and never change.
# The classes are given by name, so that a module is imported only for a model that needs it.
_CLASSES = {
    "Counts": "coreset.divergence:FrequencyVectors",
    "Profile": "coreset.model.profile:Profile",
    "Survey": "coreset.model.profile:Histograms",
    "Sketch": "coreset.model.profile:ColumnSketch",
    "Figure": "coreset.model.profile:Figure",
    "PeriodSeries": "coreset.model.profile:PeriodSeries",
    "History": "coreset.model.profile:History",
    "Encoder": "coreset.model.encoder:Encoder",
    "Inputs": "coreset.model.encoder:EncoderInputs",
    "Space": "coreset.features.space:FeatureSpace",
    "Block": "coreset.features.blocks:Block",
    "Projection": "coreset.features.projection:Projection",
    "Embedder": "coreset.features.embedder:Embedder",
    "Magnitudes": "coreset.features.vector:VectorScaler",
    "Numbers": "coreset.features.numeric:NumericAxis",
    "Categories": "coreset.features.categorical:CategoricalAxis",
    "Column": "coreset.features.columns:Column",
    "Spelling": "coreset.io.value_formats:ValueFormat",
}
_TAGS = {class_name: tag for tag, class_name in _CLASSES.items()}

# The field names are part of the format too. For each tag, this maps a renamed attribute to its name in the file.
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


def to_bytes(model: "DataclassInstance") -> bytes:
    """Return the content of a `FittedModel`'s file."""
    tensors: _Tensors = {}
    packed = _pack_fields(model, _MODEL_TAG, tensors)
    header = {"version": FORMAT_VERSION, "sha256": _checksum(packed, tensors), "model": packed}
    return bytes(save(tensors, {_METADATA_KEY: json.dumps(header)}))


def is_model_file(path: Path) -> bool:
    """Return whether a path means a model file. The extension decides for a file that is damaged or absent."""
    with suppress(OSError, ValueError):
        # A safetensors file starts with its header's length in 8 bytes, followed by JSON.
        # A pipe must not be touched, since it can be read only once.
        if path.is_file() and read_start(path, 10)[4:] == b'\0\0\0\0{"':
            return True
    return path.suffix.lower() == SUFFIX


def load_model_fields(path: Path) -> dict[str, Any]:
    """Return the stored fields of a `FittedModel`, by their present names. The file may have any released format."""
    with local_file(path) as local_path:
        return _load_local(local_path)


def _load_local(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise CoresetError(f"There is no model file {path}. Make one with: coreset fit DATA -o {path}")
    if database_header(path):
        raise CoresetError(f"{path} is a database, not a model file. Make one with: coreset fit {path}")
    is_newer = False
    with suppress(SafetensorError, OSError, ValueError, KeyError, TypeError):
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_METADATA_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = header["version"]
        is_newer = version > FORMAT_VERSION
        if 1 <= version <= FORMAT_VERSION and header["sha256"] == _checksum(header["model"], tensors):
            return _unpack_fields(_migrate(header["model"], version), tensors)
    if is_newer:
        raise CoresetError(
            f"{path} has model format {version}, but this version of coreset reads only formats up to "
            f"{FORMAT_VERSION}. Upgrade coreset."
        )
    raise CoresetError(
        f"{path} is damaged or is not a coreset model. Make it again with: coreset fit DATA -o {path} --force"
    )


def _migrate(packed: _Json, version: int) -> _Json:
    """Bring a packed model up to the present format."""
    if version == 1:  # It has two fields that nothing reads. The fields that it lacks have defaults.
        del packed["fields"]["centre"], packed["fields"]["rings"]
    return packed


def _pack(value: object, tensors: _Tensors) -> _Json:
    """Convert a value to JSON, and add its arrays to `tensors`."""
    if isinstance(value, np.ndarray):
        name = str(len(tensors))
        tensors[name] = np.ascontiguousarray(value)
        return {"tensor": name}
    if is_dataclass(value) and not isinstance(value, type):
        return _pack_fields(value, _TAGS[f"{type(value).__module__}:{type(value).__name__}"], tensors)
    if isinstance(value, list | tuple):
        return [_pack(item, tensors) for item in value]
    if isinstance(value, dict):
        return {"plain": value}
    return value


def _pack_fields(value: "DataclassInstance", tag: str, tensors: _Tensors) -> _Json:
    stored_names = _STORED_NAMES.get(tag, {})
    names = [field.name for field in fields(value) if field.metadata != NOT_STORED]
    packed = {stored_names.get(name, name): _pack(getattr(value, name), tensors) for name in names}
    return {"class": tag, "fields": packed}


def _unpack(packed: _Json, tensors: _Tensors) -> object:
    """Undo `_pack`. Tuples come back as lists."""
    if isinstance(packed, list):
        return [_unpack(item, tensors) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if "class" in packed:
        return _import_class(packed["class"])(**_unpack_fields(packed, tensors))
    return tensors[packed["tensor"]] if "tensor" in packed else packed["plain"]


def _unpack_fields(packed: _Json, tensors: _Tensors) -> dict[str, Any]:
    attributes = {stored: name for name, stored in _STORED_NAMES.get(packed["class"], {}).items()}
    return {attributes.get(name, name): _unpack(item, tensors) for name, item in packed["fields"].items()}


@cache
def _import_class(tag: str) -> type:
    return resolve_name(_CLASSES[tag])


def _checksum(packed: _Json, tensors: _Tensors) -> str:
    digest = sha256(json.dumps(packed).encode())
    for name in sorted(tensors):
        digest.update(repr((tensors[name].dtype.str, tensors[name].shape)).encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
