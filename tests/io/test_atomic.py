import errno
import os
import stat

import numpy as np
import pytest

from coreset.errors import CoresetError
from coreset.io.atomic import atomic_file
from coreset.io.write import Output, check_output, write_rows
from coreset.sources import open_table
from tests.refusals import refused

BOTH_ROWS = np.arange(2)


@pytest.fixture
def table(write):
    return open_table(write("code;price;n;note\n007;1,5;1;=1+1\n120;NA;12345678901234567;NA\n", "sales.csv"))


def test_the_input_is_never_written_to_under_any_name(table, tmp_path):
    (tmp_path / "soft.csv").symlink_to(table.paths[0])
    (tmp_path / "hard.csv").hardlink_to(table.paths[0])
    for name in ("sales.csv", "soft.csv", "hard.csv"):
        with refused("is the input"):
            check_output(table, Output(tmp_path / name, force=True))


def test_the_output_is_no_more_readable_than_the_input(table, tmp_path):
    table.paths[0].chmod(0o400)
    write_rows(table, BOTH_ROWS, Output(tmp_path / "out.csv"))
    assert stat.S_IMODE((tmp_path / "out.csv").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("error", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), CoresetError)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path, error, raised):
    path = write("old")
    with pytest.raises(raised), atomic_file(path) as file:
        file.write(b"new")
        raise error
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_pipe_is_written_to_and_not_replaced(table, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_rows(table, BOTH_ROWS, Output(pipe))
    assert os.read(reader, 999) == table.paths[0].read_bytes()
    assert pipe.is_fifo()
    os.close(reader)
