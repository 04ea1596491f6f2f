"""These run the real models, and skip only where one or its library cannot be had."""

import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import coreset
from coreset import CoresetError
from coreset.features.embeddings import embed_cells
from coreset.features.pretrained_files import DEFAULT_IMAGE_MODEL, find_model
from coreset.features.pretrained_networks import _load_network
from coreset.runtime.compute import torch_device
from coreset.runtime.context import EmbeddingRuntime
from coreset.sources import open_table
from tests.refusals import refused

IN_MEMORY_TABLE = open_table(pa.table({"a": [1]}))
TEXTS = [f"I {verb} my {thing}{' again' * (len(thing) % 2)}" for verb in ("lost", "found", "sold", "love", "broke")
         for thing in ("card", "phone", "dog", "house", "car", "watch")]  # fmt: skip


def find_or_skip(name, kind, library):
    pytest.importorskip(library)
    try:
        return find_model(name, [kind])
    except CoresetError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def text_model():
    return find_or_skip("all-MiniLM-L6-v2", "text", "sentence_transformers")


@pytest.fixture(scope="module")
def image_model():
    return find_or_skip(DEFAULT_IMAGE_MODEL, "image", "timm")


@pytest.fixture
def photos(tmp_path):
    """Stripes that run one way or the other, in a subfolder each."""
    for row in range(24):
        (folder := tmp_path / "photos" / ["across", "down"][row % 2]).mkdir(parents=True, exist_ok=True)
        stripes = np.tile(np.random.default_rng(row).integers(0, 256, (30 + row, 1, 3), np.uint8), (1, 40, 1))
        Image.fromarray(stripes.swapaxes(0, row % 2)).save(folder / f"{row}.png")
    return sorted(map(str, (tmp_path / "photos").glob("*/*.png")))


def test_text_embeddings_are_the_library_s_own(text_model):
    from sentence_transformers import SentenceTransformer

    texts = [*TEXTS, "a long story " * 2000]
    expected = SentenceTransformer(str(text_model.folder)).encode(texts, normalize_embeddings=True)
    assert np.allclose(embed_cells(text_model, texts, IN_MEMORY_TABLE, EmbeddingRuntime()), expected, atol=1e-3)


def test_image_embeddings_are_the_library_s_own(image_model, photos):
    import timm
    import torch

    network = timm.create_model(f"hf-hub:{image_model.name}", pretrained=True, num_classes=0).eval()
    pixels = np.array([Image.open(path).resize((224, 224), Image.Resampling.BICUBIC) for path in photos[:3]]) / 255
    inputs = (pixels - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    expected = torch.nn.functional.normalize(network(torch.tensor(inputs).float().permute(0, 3, 1, 2))).detach()
    assert np.allclose(
        embed_cells(image_model, photos[:3], IN_MEMORY_TABLE, EmbeddingRuntime()), expected.numpy(), atol=2e-3
    )


@pytest.mark.parametrize("kind", ["text", "image"])
def test_a_pickle_beside_the_weights_is_never_opened(request, kind, photos, tmp_path):
    model, cells = request.getfixturevalue(f"{kind}_model"), TEXTS[:2] if kind == "text" else photos[:2]
    (shutil.copytree(model.folder, tmp_path / "model") / "pytorch_model.bin").write_text("opening this would fail")
    beside = embed_cells(find_model(str(tmp_path / "model"), [kind]), cells, IN_MEMORY_TABLE, EmbeddingRuntime())
    assert np.array_equal(beside, embed_cells(model, cells, IN_MEMORY_TABLE, EmbeddingRuntime()))


@pytest.mark.parametrize(("kind", "removed"), [("text", "layer.2.output.dense.weight"), ("image", "conv_stem.weight")])
def test_a_model_that_lacks_a_weight_is_refused(request, kind, removed, photos, tmp_path):
    model, cells = request.getfixturevalue(f"{kind}_model"), TEXTS[:2] if kind == "text" else photos[:2]
    path = shutil.copytree(model.folder, tmp_path / "model") / "model.safetensors"
    weights = {
        name: tensor for name, tensor in load_file(path).items() if not name.endswith(removed) and "pooler" not in name
    }
    save_file(weights, path, {"format": "pt"})
    with refused(f"lack 1 weight, such as .*{removed}"):
        embed_cells(find_model(str(path.parent), [kind]), cells, IN_MEMORY_TABLE, EmbeddingRuntime())


@pytest.mark.parametrize("kind", ["text", "image"])
def test_an_embedding_depends_neither_on_its_neighbours_nor_on_the_cores(request, kind, photos):
    model, cells = request.getfixturevalue(f"{kind}_model"), TEXTS if kind == "text" else photos
    together = embed_cells(model, cells, IN_MEMORY_TABLE, EmbeddingRuntime(cores=2))
    assert np.array_equal(embed_cells(model, cells[::-7], IN_MEMORY_TABLE, EmbeddingRuntime(cores=1)), together[::-7])


def test_a_cached_run_gives_the_same_rows_without_torch(text_model, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    stages, options = set(), {"embed": text_model.name, "steps": 5}
    fresh = coreset.select(tmp_path / "texts.txt", 6, progress=lambda stage, *_: stages.add(stage), **options)
    script = f"import sys, coreset; print(coreset.select(sys.argv[1], 6, **{options}).indices, 'torch' in sys.modules)"
    again = subprocess.run([sys.executable, "-c", script, tmp_path / "texts.txt"], capture_output=True, text=True)
    assert (again.stdout, again.stderr) == (f"{fresh.indices} False\n", "")
    assert "Embedding" in stages
    assert not any(b"my card" in entry.path.read_bytes() for entry in coreset.Cache().entries())


def test_a_table_may_have_both_text_and_images(text_model, photos):
    table = pa.table({"caption": TEXTS[:24], "file": photos})
    selection = coreset.select(table, 6, encoder="pca", embed=f"{text_model.name},pixels")
    assert [column["kind"] for column in selection.to_dict()["columns"]] == ["text", "image"]


def test_a_folder_of_images_gives_one_that_torchvision_opens(image_model, photos, tmp_path):
    from torchvision.datasets import ImageFolder

    coreset.select(tmp_path / "photos", 6, encoder="pca").write(tmp_path / "out")
    output = ImageFolder(tmp_path / "out")
    assert (output.classes, output.targets) == (["across", "down"], [0, 0, 0, 1, 1, 1])


def test_a_download_is_announced_and_happens_once(image_model, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert {find_or_skip(image_model.name, "image", "timm").digest for _ in range(2)} == {image_model.digest}
    assert [record.levelname for record in caplog.records if "Downloading the model" in record.message] == ["WARNING"]


def test_the_same_relative_name_for_another_model_is_no_cache_hit(text_model, tmp_path, monkeypatch):
    were_cached = []
    for folder, longest in (("a", 256), ("b", 4)):
        shutil.copytree(text_model.folder, tmp_path / folder / "model")
        (tmp_path / folder / "model/sentence_bert_config.json").write_text(f'{{"max_seq_length": {longest}}}')
        monkeypatch.chdir(tmp_path / folder)
        were_cached.append(coreset.select(TEXTS, 6, encoder="pca", embed="model").cached)
    assert were_cached == [False, False]


def test_texts_that_the_model_truncates_are_counted_even_from_the_cache(text_model):
    long, fitting = "a long story " * 100, "word " * 254  # the window is 256 tokens, of which two are special
    table = pa.table({"text": [*TEXTS, fitting, long, f"{long} again"]})
    for _ in range(2):
        notes = coreset.select(table, 5, embed=text_model.name, encoder="pca").to_dict()["notes"]
        assert '2 of the 33 texts in "text" were cut' in notes[-1]


@pytest.mark.parametrize("kind", ["text", "image"])
def test_the_batches_of_a_gpu_give_the_same_embeddings(request, kind, photos, monkeypatch):
    model, cells = request.getfixturevalue(f"{kind}_model"), TEXTS[::4] if kind == "text" else photos[:5]
    expected = embed_cells(model, cells, IN_MEMORY_TABLE, EmbeddingRuntime("cpu"))
    monkeypatch.setattr(_load_network(model, torch_device("cpu")), "is_on_cpu", False)
    assert np.allclose(embed_cells(model, cells, IN_MEMORY_TABLE, EmbeddingRuntime("cpu")), expected, atol=1e-3)
