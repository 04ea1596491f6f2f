import io

import numpy as np
import pytest
from PIL import Image

from coreset.errors import CoresetError
from coreset.io.write import Output, write_rows
from coreset.sources import open_table


@pytest.fixture
def make(write, tmp_path):
    """Write files under a folder, and give the folder. A content of None is a small image unlike the others."""
    random = np.random.default_rng(0)

    def image():
        content = io.BytesIO()
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).save(content, "PNG")
        return content.getvalue()

    def make(files, folder="data"):
        for name, content in files.items():
            write(image() if content is None else content, f"{folder}/{name}")
        return tmp_path / folder

    return make


@pytest.fixture
def cut(tmp_path):
    """Write the images of these stems, and give the names of the files that the output holds."""

    def cut(data, *stems, **options):
        table = open_table(data)
        rows = np.flatnonzero([image.stem in stems for image in table.images])
        write_rows(table, rows, Output(tmp_path / "out", **options))
        files = (file for file in (tmp_path / "out").rglob("*") if file.is_file())
        return {file.relative_to(tmp_path / "out").as_posix() for file in files}

    return cut


@pytest.fixture
def refusal():
    """The one line with which some data is refused."""

    def refusal(data):
        with pytest.raises(CoresetError) as caught:
            open_table(data)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
