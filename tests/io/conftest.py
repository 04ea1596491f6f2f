from tests.parcels import choose, expected, parcels, parquet_file, small_row_groups  # noqa: F401
