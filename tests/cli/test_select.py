import json
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import mixed_table

QUICK = ("--encoder", "pca", "--size", 50)


@pytest.fixture
def shop(cli):
    mixed_table(600).to_csv("shop.csv", index=False)
    return Path("shop.csv")


def command(*arguments):
    return [sys.executable, "-m", "coreset", *map(str, arguments)]


def test_the_default_command_runs_twice_on_the_example(cli):
    status, out, err = cli("select", "--size", 1000, "--trials", 200)
    first = Path("example.coreset.csv").read_bytes()
    assert (status, first.count(b"\n"), len(pd.read_csv("example.csv"))) == (0, 1_001, 20_000)
    assert "made-up" in err
    assert re.match(r"Result +It would take about [\d,]+ random rows", out.splitlines()[1])
    assert max(map(len, out.splitlines())) <= 80
    assert all(
        word in out
        for word in ("customer (id)", "fraud", "median trial", "best of 200", "worst columns", "example.coreset.csv")
    )
    assert cli("select", "--size", 1000, "--trials", 200)[0] == 0
    assert Path("example.coreset.csv").read_bytes() == first


def test_the_example_never_replaces_a_users_file(cli):
    Path("example.csv").write_text("mine\n")
    assert cli("select")[0] == 2
    assert Path("example.csv").read_text() == "mine\n"


@pytest.mark.parametrize("option", [("-o", "x.csv"), ("--indices", "x.txt"), ("--label", "age"), ("--drop", "age")])
def test_a_script_that_lost_its_data_gets_no_made_up_rows(cli, option):
    assert cli("select", *option)[::2] == (
        2,
        "coreset: DATA is missing. Name the file to choose from: coreset select DATA\n",
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize("seed", range(3))
def test_the_output_is_the_datasets_own_lines_and_no_more_readable(cli, shop, seed):
    mixed_table(600, seed).to_csv(shop, index=False)
    shop.chmod(0o600)
    status, out, _ = cli("select", shop, *QUICK, "--seed", seed, "--indices", "rows.txt", "--json")
    facts, lines = json.loads(out), shop.read_text().splitlines()
    assert Path(facts["output"]).read_text().splitlines() == [
        lines[0],
        *(lines[row + 1] for row in np.loadtxt("rows.txt", int)),
    ]
    assert (status, facts["rows"], facts["size"], facts["cached"], facts["refined"]) == (0, 600, 50, False, True)
    assert [column["kind"] for column in facts["columns"]] == ["number"] * 3 + ["category"] * 2
    assert facts["divergence"]["coreset"] < facts["divergence"]["best_trial"] < facts["divergence"]["median_trial"]
    assert {Path(name).stat().st_mode & 0o777 for name in ("rows.txt", "shop.coreset.csv")} == {0o600}


def test_a_coreset_is_extended_and_only_the_new_rows_written(cli, shop):
    cli("select", shop, *QUICK, "-o", "first.csv", "--indices", "first.txt")
    for kept in ("first.csv", "first.txt"):
        cli("select", shop, *QUICK[:2], "--size", 80, "--keep-rows", kept, "--only-new", "-o", f"after-{kept}.parquet")
        both = pd.concat([pd.read_csv("first.csv"), pd.read_parquet(f"after-{kept}.parquet")])
        assert len(both.drop_duplicates()) == len(both) == 80


def test_changed_class_shares_are_announced_and_their_weights_written(cli, shop):
    out = cli("select", shop, *QUICK, "--label", -1, "--balance", "--write-weights", "w", "--drop", "colour")[1]
    chosen = pd.read_csv("shop.coreset.csv")
    assert "differ from the dataset's on purpose" in out
    assert list(chosen) == ["height", "income", "visits", "kind", "w"]
    assert chosen.groupby("kind")["w"].sum()["rare"] / 50 == pytest.approx((pd.read_csv(shop)["kind"] == "rare").mean())


def test_a_small_class_brings_a_hint(cli, shop):
    assert "--min-per-class" in cli("select", shop, *QUICK, "--label", "kind")[1]


def test_markup_and_control_codes_stay_text(cli):
    mixed_table(600).rename(columns={"kind": "[red]\x1b[2J:smile:"}).to_csv("odd.csv", index=False)
    for out in (cli("select", "odd.csv", *QUICK, "--label", -1)[1], cli("inspect", "odd.csv")[1]):
        assert r"[red]\x1b[2J:smile:" in out


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, (), "No such file"),
        ("", (), "empty"),
        ("a,b\n", (), "no rows"),
        ("a,b\n1,2\n3,4\n", (), "The default size of 1,000"),
        ("a,b\n1,2\n3,4\n", ("--size", 3), "more than the 2 rows"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "--label", "c"), 'no column "c"'),
        ("a,b\n1,x\n1,x\n", ("--size", 1), "nothing to match on"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "-o", "nowhere/out.csv"), "no folder"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "-o", "in.csv", "--force"), "in.csv"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "--indices", "in.csv", "--force"), "in.csv"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "-o", "x.csv", "--indices", "x.csv"), "Two outputs"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "-o", "-", "--json"), "standard output"),
        ("a,b\n1,2\n3,4\n", ("--size", 1, "--write-weights", "a"), "already has"),
        ("a,b\n1,2\n3,4\n", ("--trials", "many"), "--trials"),
        ("a,b\n1,2\n3,4\n", ("--sise", 1), "--size"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, content, arguments, message):
    if content is not None:
        Path("in.csv").write_text(content)
    status, out, err = cli("select", "in.csv", "--encoder", "pca", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [path.read_text() for path in Path().iterdir()] == [content] * (content is not None)


def test_an_existing_output_is_refused_before_any_work(cli, shop, monkeypatch):
    Path("shop.coreset.csv").write_text("mine")
    monkeypatch.setattr("coreset.sampling.select.select", None)
    assert "--force" in cli("select", shop, *QUICK)[2]


def test_ctrl_c_exits_with_130_and_leaves_nothing(shop):
    os.mkfifo("kept.csv")
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background job inherits SIG_IGN.
    arguments = command("select", "kept.csv", *QUICK)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
        with Path("kept.csv").open("w"):  # This opens once the command is reading.
            process.send_signal(signal.SIGINT)
        process.wait()
        assert (process.returncode, process.stderr.read().strip()) == (130, "coreset: Interrupted.")
    assert sorted(os.listdir()) == ["kept.csv", "shop.csv"]


def test_ctrl_c_while_writing_leaves_no_partial_file(cli, shop, monkeypatch):
    def interrupt(self, rows, file, *_):
        file.write(b"half")
        raise KeyboardInterrupt

    from coreset.sources import open_table

    monkeypatch.setattr(type(open_table(shop)), "copy_to", interrupt)
    assert cli("select", shop, *QUICK)[0] == 130
    assert os.listdir() == ["shop.csv"]


def test_it_works_in_a_pipe(cli, shop):
    cli("select", shop, *QUICK)
    piped = subprocess.run(command("select", "-", *QUICK, "-o", "-"), input=shop.read_bytes(), capture_output=True)
    assert piped.stdout == Path("shop.coreset.csv").read_bytes()
    assert b"Chose 50" in piped.stderr


def imported_by(*arguments):
    lines = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*arguments)[1:]], capture_output=True, text=True, check=True
    ).stderr
    return {line.rpartition("|")[2].strip() for line in lines.splitlines()}


def test_help_imports_nothing_heavy():
    assert not {"numpy", "pyarrow", "torch", "numba"} & imported_by("select", "--help")


def test_a_command_imports_no_other_command_and_no_unused_renderer(shop):
    script = "import sys; from coreset.cli import run; run(); print(*sys.modules)"
    arguments = [sys.executable, "-c", script, "select", shop, *map(str, QUICK)]
    modules = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    assert {name for name in modules if name.startswith(("coreset.cli.", "coreset.report."))} == {
        *("coreset.cli.files", "coreset.cli.flags", "coreset.cli.select"),
        *("coreset.report.columns", "coreset.report.document", "coreset.report.terminal"),
    }
    assert not {"jinja2", "pydantic", "matplotlib", "coreset.keywords"} & set(modules)


def test_a_cached_run_with_another_size_and_seed_does_not_import_torch(cli, shop):
    cli("select", shop, "--size", 50)
    imported = imported_by("select", shop, "--size", 70, "--seed", 3, "--trials", 9, "--force")
    assert "numba" in imported
    assert not {"torch", "sklearn", "matplotlib", "scipy.linalg", "joblib"} & imported


def test_a_command_trains_in_a_second_process_and_gets_the_same_rows(cli, shop):
    script = "import sys; from coreset.cli import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"
    flags = ["select", "shop.csv", "--size", "50", "--steps", "20", "--no-cache", "--force", "--indices"]
    subprocess.run([sys.executable, "-c", script, *flags, "there.txt"], check=True, capture_output=True)
    assert cli(*flags, "here.txt")[0] == 0
    assert Path("there.txt").read_text() == Path("here.txt").read_text()


@pytest.mark.parametrize("flag", ["--keep-rows", "--exclude-rows", "--exclude-like", "--labels"])
def test_a_second_file_after_a_flag_for_rows_does_not_join_the_dataset(flag, cli):
    for arguments in (["data.csv", flag, "a.csv", "b.csv"], [f"{flag}=a.csv", "b.csv", "data.csv"]):
        status, _, error = cli("select", *arguments)
        assert status == 2 and f"{flag} takes one file, and b.csv follows it" in error
    assert "takes one file" not in cli("select", flag, "a.csv", "data.csv")[2]
