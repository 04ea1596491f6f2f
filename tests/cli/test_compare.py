import json
import shutil
from pathlib import Path

import pytest

import coreset
from coreset.cli import run


@pytest.fixture(scope="module")
def seed(request):
    return getattr(request, "param", 0)


@pytest.fixture(scope="module")
def originals(seed, tmp_path_factory):
    """A folder with a reference and several current datasets."""
    folder = tmp_path_factory.mktemp("compared")
    coreset.example(1_500, 2 * seed).to_pandas().to_csv(folder / "p.csv", index=False)
    same = coreset.example(400, 2 * seed + 1).to_pandas()
    same.to_csv(folder / "same.csv", index=False)
    same.assign(age=same.age + 10).to_parquet(folder / "older.parquet")
    same[:5].to_csv(folder / "few.csv", index=False)
    same.drop(columns="plan").to_csv(folder / "less.csv", index=False)
    odd = same.assign(region="[red]<b>\x1b[2J").rename(columns={"rating": "[/bold]"})
    odd.to_csv(folder / "odd.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def files(originals, tmp_path, monkeypatch):
    """Give each test its own files. The reference's model is cached for them all."""
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "files"))
    monkeypatch.setenv("CORESET_CACHE_DIR", f"{originals}-cache")


def compare(line):
    return run(["compare", *line.split(), "--encoder", "pca"])


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("p.csv older.parquet", 0),
        ("p.csv same.csv --fail-on-drift", 0),
        ("p.csv older.parquet --fail-on-drift", 1),
        ("p.csv older.parquet --fail-on-drift --tolerance 0.9", 0),
        ("p.csv same.csv less.csv --fail-on-drift", 1),
        ("p.csv less.csv --fail-on-drift --ignore plan", 0),
        ("p.csv older.parquet --fail-on-drift --tolerance age=0.9 --tolerance 0.2", 0),
        ("p.csv older.parquet --fail-on-drift --tolerance spend=0.9", 1),
        ("p.csv few.csv", 0),
        ("p.csv same.csv few.csv --fail-on-drift", 3),
        ("p.csv few.csv older.parquet --fail-on-drift", 1),
        ("p.csv few.csv --fail-above 0.01", 3),
        ("p.csv p.csv --fail-above 0", 0),
        ("p.csv p.csv same.csv --fail-above 0.0001", 1),
    ],
)
@pytest.mark.parametrize("seed", range(3), indirect=True)
def test_the_exit_status_tells_drift(line, status):
    assert compare(line) == status


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("p.csv absent.csv --fail-on-drift", "absent.csv"),
        ("absent.safetensors p.csv", "coreset fit"),
        ("p.csv same.csv --tolerance 2", "--tolerance"),
        ("p.csv same.csv --fail-above nan", "--fail-above"),
        ("p.csv same.csv --report same.csv --force", "is the input"),
        ("p.csv absent.csv --report less.csv", "--force"),
        ("- -", "only once"),
    ],
)
def test_an_error_is_one_line_and_status_2(line, words, capsys):
    assert compare(line) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert words in message


def test_json_has_what_python_gives_and_a_list_for_several(capsys):
    expected = coreset.compare("p.csv", "older.parquet", encoder="pca")
    compare("p.csv older.parquet --json")
    one = json.loads(capsys.readouterr().out)
    assert (one["divergence"], one["p_value"]) == (expected.divergence, expected.p_value)
    assert (one["per_axis"], one["columns"][0]["name"]) == (expected.per_axis.tolist(), "age")
    compare("p.csv same.csv older.parquet --json --report both.html")
    assert [comparison["drift"] for comparison in json.loads(capsys.readouterr().out)["comparisons"]] == [False, True]
    assert Path("both.html").read_text().count("<h1>") == 3  # the table of both, then each


@pytest.mark.parametrize("seed", range(3), indirect=True)
def test_several_data_sets_give_one_table_with_a_row_each(capsys):
    compare("p.csv same.csv older.parquet few.csv")
    title, *_, same, older, few = capsys.readouterr().out.splitlines()
    assert title.startswith("Drift: of 3 datasets, 1 drifted, 1 had too few rows to tell, 1 passed.")
    assert same.split()[:3] == ["same.csv", "400", "pass"]
    assert older.split()[2::2] == ["drift", "age"]
    assert "too few rows" in few


def test_markup_and_control_codes_show_as_text(capsys):
    compare("p.csv odd.csv")
    out = capsys.readouterr().out
    assert r"[red]<b>\x1b[2J" in out
    assert "[/bold]" in out
    assert max(map(len, out.splitlines())) <= 80


def test_a_fitted_model_stands_in_for_data_that_is_gone(capsys):
    assert run(["fit", "p.csv", "--encoder", "pca"]) == 0
    assert run(["fit", "p.csv", "--encoder", "pca"]) == 2
    assert "--force" in capsys.readouterr().err
    Path("p.csv").unlink()
    assert run(["compare", "p.coreset.safetensors", "same.csv", "--fail-on-drift"]) == 0
    assert run(["compare", "p.coreset.safetensors", "older.parquet", "--fail-on-drift"]) == 1
    assert run(["select", "same.csv", "--size", "20", "--model", "p.coreset.safetensors"]) == 0
