import json
import subprocess
import sys
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import coreset
from coreset.options import COLUMN_TYPES
from tests.refusals import refused


@pytest.fixture
def saved(tmp_path):
    coreset.fit(coreset.example(500), encoder="pca").save(tmp_path / "model.bin")
    return tmp_path / "model.bin"


def contents(value):
    """Return nested plain values, with every array as its bytes."""
    if is_dataclass(value):
        return [contents(getattr(value, item.name)) for item in fields(value) if item.metadata.get("stored", True)]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return [contents(item) for item in value] if isinstance(value, list | tuple) else value


def test_every_column_type_survives_bit_for_bit(tmp_path):
    rng, rows = np.random.default_rng(0), 120
    for row in range(rows):
        Image.fromarray(rng.integers(0, 256, (6, 6), np.uint8)).save(tmp_path / f"{row}.png")
    table = coreset.example(rows).to_pandas()
    table = table.assign(
        constant=1,
        empty=None,
        note=[" ".join(rng.choice(list(table.customer), 6)) for _ in range(rows)],
        image=[str(tmp_path / f"{row}.png") for row in range(rows)],
        vector=list(rng.normal(size=(rows, 5))),
        **{f"wide {index}": rng.random(rows) for index in range(50)},
    )
    model = coreset.fit(table, encoder="pca", embed="pixels")
    assert {column["kind"] for column in model.to_dict()["columns"]} == set(COLUMN_TYPES)
    model.save(tmp_path / "model")
    assert contents(coreset.FittedModel.load(tmp_path / "model")) == contents(model)
    assert coreset.compare(tmp_path / "model", table).divergence == 0


def test_no_id_free_text_or_rare_level_reaches_a_model_or_the_cache(tmp_path, few_components):
    table = coreset.example(400).to_pandas()
    table["note"] = [f"the customer {customer} wrote to us again" for customer in table.customer]
    table.loc[3, ["customer", "note"]] = ["PLANTEDid", "my password is PLANTEDtext you know"]
    table.loc[:8, "region"] = "PLANTEDlevel"
    table["spend"] = table.spend.astype(str).mask(table.index == 5, "PLANTEDunparsed")
    options = {"encoder": "pca", "cache_dir": tmp_path / "cache"}
    coreset.fit(table, **options).save(tmp_path / "model")
    coreset.select(table, 20, label="region", **options)
    files = [tmp_path / "model", *(tmp_path / "cache").iterdir()]
    assert len(files) == 3
    assert not any(b"planted" in file.read_bytes().lower() for file in files)


def test_a_model_is_the_same_file_whether_or_not_select_trained_it(saved, tmp_path):
    options = {"encoder": "pca", "cache_dir": tmp_path / "cache"}
    coreset.select(coreset.example(500), 20, **options)
    model = coreset.fit(coreset.example(500), **options)
    model.save(tmp_path / "again")
    assert model.cached
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_saved_model_gives_the_answers_of_its_data(saved):
    p, q = coreset.example(500), coreset.example(300, 1)
    direct, from_file = coreset.compare(p, q, encoder="pca"), coreset.compare(saved, q)
    assert (from_file.divergence, from_file.p_value, from_file.columns) == (
        direct.divergence,
        direct.p_value,
        direct.columns,
    )
    assert (coreset.select(p, 20, model=saved).indices == coreset.select(p, 20, encoder="pca").indices).all()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-9],
        lambda content: content[:40],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
    ],
)
def test_a_damaged_file_is_refused_by_name(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with refused(r"model\.bin is damaged"):
        coreset.compare(saved, coreset.example(20))


def test_a_file_of_a_later_version_is_refused_by_name(saved):
    with safe_open(saved, "numpy") as file:
        header = json.loads(file.metadata()["coreset"]) | {"version": 99}
    save_file(load_file(saved), saved.with_name("later"), {"coreset": json.dumps(header)})
    with refused("later has model format 99"):
        coreset.compare(saved.with_name("later"), coreset.example(20))


def test_a_comparison_with_a_saved_model_imports_nothing_slow(saved):
    code = f"import coreset, sys; coreset.compare({str(saved)!r}, coreset.example(50)).to_dict(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "scipy.stats", "sklearn", "matplotlib", "jinja2"} & set(loaded)
