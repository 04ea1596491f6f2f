import json
import sys

import pyarrow as pa
import pytest

import coreset
from coreset.features.pretrained_files import choose_models, find_model
from tests.refusals import refused

MODULE = {"path": "", "type": "sentence_transformers.models.Transformer"}
TEXT = {"config.json": {}, "modules.json": [MODULE], "model.safetensors": ""}
IMAGE = {"config.json": {"architecture": "resnet18"}, "model.safetensors": ""}


def folder_of(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    return str(tmp_path)


@pytest.mark.parametrize(
    ("files", "kind", "message"),
    [
        (TEXT, "image", "is for text columns, but the dataset has only image columns"),
        (IMAGE, "text", "is for image columns, but the dataset has only text columns"),
        ({"notes.txt": ""}, "text", "is not a sentence-transformers or timm model"),
        ({"config.json": IMAGE["config.json"], "pytorch_model.bin": ""}, "image", "has no model.safetensors"),
        (TEXT | {"modules.json": [MODULE, MODULE | {"path": "2"}], "2/a.bin": ""}, "text", "has no model.safetensors"),
        (TEXT | {"modules.json": [MODULE | {"type": "custom.Layer"}]}, "text", "code of its own"),
        (TEXT | {"config.json": {"attn_implementation": "owner/kernel"}}, "text", "code of its own"),
        (TEXT | {"config.json": {"auto_map": {"AutoModel": "owner--code.Model"}}}, "text", "code of its own"),
        (TEXT | {"modules.json": {"a": 1}}, "text", "is damaged"),
    ],
)
def test_a_model_that_cannot_or_must_not_be_used_is_refused_in_one_line(tmp_path, files, kind, message):
    with refused(f"^[^\n]*{message}[^\n]*$"):
        find_model(folder_of(tmp_path, files), [kind])


def test_a_mistyped_folder_is_not_looked_for_online(tmp_path):
    with refused("neither a folder nor a name"):
        find_model(str(tmp_path / "absent"), ["text"])


def test_embed_needs_something_to_embed():
    with refused("--embed needs a text or image column"):
        coreset.select(pa.table({"x": [0.5, 1.5, 4.5]}), 1, embed="pixels")


def test_each_model_goes_to_its_own_column_type(tmp_path):
    text = folder_of(tmp_path, TEXT)
    assert list(choose_models("pixels", {"text", "image"})) == ["image"]
    models = choose_models(f"pixels,{text}", {"text", "image"})
    assert (models["text"].name, models["image"].name) == (text, "pixels")
    with refused("at most one model"):
        choose_models("pixels,pixels", {"image"})


def test_a_model_is_known_by_its_content(tmp_path):
    first, copy = (find_model(folder_of(tmp_path / name, TEXT), ["text"]) for name in "ab")
    retrained = find_model(folder_of(tmp_path / "a", {"model.safetensors": "other"}), ["text"])
    assert first.digest == copy.digest != retrained.digest


def test_without_timm_images_are_refused_with_the_install_command(monkeypatch):
    for library in ("timm", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, library, None)
    with refused("pip install timm, or use --embed pixels"):
        choose_models(None, {"image"})
