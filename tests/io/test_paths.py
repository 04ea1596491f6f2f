from pathlib import Path

import pytest

from coreset.io.paths import display_name


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://host:8080/package@1.0/a.csv?sig=x", "https://host:8080/package@1.0/a.csv"),
        ("https://me:a/b?c@host/a.csv", "https://host/a.csv"),
        (Path("postgres://me:a@b@host/shop"), "postgres://host/shop"),
        ("hf://datasets/me/set@v1/part-?.csv", "hf://datasets/me/set@v1/part-?.csv"),
        ("C://data/a.csv", "C://data/a.csv"),
    ],
)
def test_a_name_loses_its_secrets_and_nothing_else(url, name):
    assert display_name(url) == name
