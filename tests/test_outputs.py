"""A command's outputs are one transaction, which spares its inputs and leaves no part of an earlier split."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coreset
from coreset.io.atomic import atomic_file, atomic_folder, make_output_folder, remove_output
from coreset.sources import open_table
from tests.helpers import mixed_table
from tests.refusals import refused

QUICK = {"encoder": "pca", "trials": 2, "refine": False}


@pytest.fixture
def shop(cli):
    mixed_table(120).assign(day=np.arange(120)).to_csv("shop.csv", index=False)
    return Path("shop.csv")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in folder.rglob("*")}


@given(
    st.lists(st.tuples(st.sampled_from(["file", "folder", "removal"]), st.booleans()), min_size=1, max_size=4),
    st.integers(0, 8),
)
def test_a_failure_at_any_renaming_leaves_everything_as_it_was(outputs, failing_call):
    calls = iter(range(99))

    def failing(rename):
        def call(*arguments):
            if next(calls) == failing_call:
                raise KeyboardInterrupt
            return rename(*arguments)

        return call

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        root = Path(name)
        for number, (_, exists) in enumerate(outputs):
            if exists:
                (root / str(number)).write_text("old")
        before, expected = contents(root), {}
        patch.setattr(Path, "rename", failing(Path.rename))
        patch.setattr(Path, "replace", failing(Path.replace))
        try:
            with coreset.transaction():
                make_output_folder(root / "unused")
                for number, (kind, _) in enumerate(outputs):
                    if kind == "removal":
                        remove_output(root / str(number))
                    elif kind == "file":
                        with atomic_file(root / str(number)) as file:
                            file.write(b"new")
                        expected[str(number)] = "new"
                    else:
                        with atomic_folder(root / str(number), root) as draft:
                            (draft / "a").write_text("new")
                        expected |= {str(number): False, f"{number}/a": "new"}
        except KeyboardInterrupt:
            expected = before
        assert contents(root) == expected


def test_a_late_failure_of_a_forced_command_restores_its_other_outputs(cli, shop, tmp_path, monkeypatch):
    for name in ("out.csv", "rows.txt"):
        Path(name).write_text("old")
    before = contents(tmp_path)
    monkeypatch.setattr("coreset.report.html.render_html", lambda _: shop.mkdir())
    outputs = ("-o", "out.csv", "--indices", "rows.txt", "--report", "page.html", "--force")
    assert cli("select", shop, "--size", 9, "--encoder", "pca", *outputs)[0] == 2
    assert contents(tmp_path) == before


def test_a_page_has_standard_output_to_itself(cli, shop):
    status, out, err = cli("select", shop, "--size", 9, "--encoder", "pca", "--report", "-")
    assert (status, out.strip().endswith("</html>"), "Chose 9" in err) == (0, True, True)


@pytest.mark.parametrize("option", ["exclude_like", "exclude_rows", "keep_rows", "target"])
@pytest.mark.parametrize("named", ["other", "other/*.csv"])
def test_no_option_has_its_file_replaced(cli, shop, write, option, named):
    other = write("".join(shop.read_text().splitlines(keepends=True)[:6]), "other/a.csv")
    content = other.read_text()
    chosen = coreset.select(shop, 9, **QUICK, **{option: named})
    flags = (f"--{option.replace('_', '-')}", named, "--indices", other, "--force")
    assert "is the input" in cli("select", shop, "--size", 9, "--encoder", "pca", *flags)[2]
    assert not Path("shop.coreset.csv").exists()
    os.chdir("other")
    for write_to in (chosen.write, chosen.write_indices, chosen.report):
        with refused("is the input"):
            write_to("a.csv", force=True)
    assert other.read_text() == content


def test_files_that_are_not_opened_as_tables_are_inputs_too(shop, write):
    coreset.fit(shop, encoder="pca").save("shop.safetensors")
    np.save("vectors.npy", np.random.default_rng(0).normal(size=(120, 3)))
    mapped, frame = np.load("vectors.npy", mmap_mode="r"), pd.read_csv(shop)
    results = {
        "rows.txt": coreset.select(frame, 9, keep_rows=write("1\n2\n", "rows.txt"), **QUICK),
        "shop.safetensors": coreset.select(frame, 9, model="shop.safetensors"),
        "vectors.npy": coreset.select(mapped, 9, **QUICK),
        "shop.csv": coreset.select(pyarrow.dataset.dataset(shop, format="csv"), 9, **QUICK),
    }
    for name, chosen in results.items():
        with refused("is the input"):
            chosen.write_indices(name, force=True)
    with refused("is the input"):
        coreset.compare("shop.safetensors", frame, shop)[0].report(shop, force=True)


@pytest.mark.parametrize("earlier", [{"validation": 10}, {"folds": 3}, {"folds": 2, "test": 20, "time": "day"}])
@pytest.mark.parametrize("load", [Path, pd.read_csv])
def test_a_forced_split_removes_the_parts_that_it_does_not_replace(shop, earlier, load):
    coreset.split(load(shop), **earlier).write("parts")
    later = coreset.split(load(shop), seed=1)
    with refused("--force"):
        later.write("parts")
    written = later.write("parts", force=True)
    assert set(Path("parts").iterdir()) == set(written.values())


@pytest.mark.parametrize("change", ["corrected", "extended", "borrowed", "alone", "unreadable"])
def test_a_file_that_is_not_provably_a_part_is_never_removed(shop, tmp_path, change):
    paths = coreset.split(shop, validation=10).write("parts")
    rows = pd.read_csv(paths["validation"], dtype=str)
    if change == "alone":
        paths["train"].unlink()
        paths["test"].unlink()
    else:
        changed = {
            "corrected": rows.assign(kind=["fixed", *rows["kind"][1:]]),
            "extended": rows.assign(checked="yes"),
            "borrowed": pd.read_csv(paths["train"], dtype=str)[:5],
            "unreadable": rows[:0],
        }
        changed[change].to_csv(paths["validation"], index=False)
    before = contents(tmp_path)
    with refused("shop.validation.csv could be mistaken for a part"):
        coreset.split(shop).write("parts", force=True)
    assert contents(tmp_path) == before


def test_a_validation_set_of_other_rows_stays(shop):
    mixed_table(20, 1).assign(day=-1).to_csv("shop.validation.csv", index=False)
    for _ in range(2):
        coreset.split(shop).write(force=True)
    assert len(pd.read_csv("shop.validation.csv")) == 20


@pytest.mark.parametrize("named", ["sales", "sales/*.csv", "sales/day*.csv", "sales/day1.csv"])
@pytest.mark.parametrize("folder", ["sales", "sales/parts"])
def test_parts_in_the_input_folder_are_not_read_as_data(shop, write, named, folder):
    for day in (1, 2):
        write(shop.read_text(), f"sales/day{day}.csv")
    for options in ({"folds": 2}, {}, {}):
        coreset.split(named, **options).write(folder, force=True)
        assert open_table("sales").row_count == open_table("sales/**/*.csv").row_count == 240


@pytest.mark.parametrize("other", ["wiki.valid.csv", "classes.csv"])
def test_a_published_split_is_not_taken_for_an_earlier_output(write, read, tmp_path, other):
    write("n\n" + "1\n" * 20, "wiki/wiki.train.csv")
    write("n\n2\n", "wiki/wiki.test.csv")
    write("n\n" + "3\n" * (20 if "valid" in other else 1), f"wiki/{other}")
    assert read(tmp_path / "wiki")["n"].count("1") == 20
