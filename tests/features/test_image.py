import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import coreset
from coreset.features.image import open_image
from coreset.sources import open_table
from tests.refusals import refused

IN_MEMORY_TABLE = open_table(pa.table({"a": [1]}))
PIXELS = {"embed": "pixels", "encoder": "pca"}
SHADES = np.random.default_rng(0).integers(0, 4, 120)


def encoded(image, image_format="PNG", **options):
    image.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def picture(row, shade):
    noise = np.random.default_rng(row).integers(0, 20, (10 + row % 7, 12, 3))
    return encoded(Image.fromarray((noise + 70 * shade).astype(np.uint8)))


def stored_images(shades):
    cells = [{"bytes": picture(row, shade), "path": f"gone/{row}.png"} for row, shade in enumerate(shades)]
    return pa.table({"image": cells})


@pytest.fixture
def listing(tmp_path):
    """A table of relative paths to images of mixed sizes in four shades."""
    (tmp_path / "files").mkdir()
    for row, shade in enumerate(SHADES):
        (tmp_path / f"files/{row:03}.png").write_bytes(picture(row, shade))
    (tmp_path / "list.csv").write_text("file\n" + "".join(f"files/{row:03}.png\n" for row in range(len(SHADES))))
    return tmp_path / "list.csv"


@pytest.mark.parametrize(
    ("mode", "colour", "seen"),
    [
        ("L", 90, (90, 90, 90)),
        ("1", 1, (255, 255, 255)),
        ("RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("LA", (0, 128), (127, 127, 127)),
        ("CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("I;16", 100 * 257, (100, 100, 100)),
        ("F", 0.2, (51, 51, 51)),
    ],
)
def test_every_mode_becomes_the_colour_that_it_shows_on_white(mode, colour, seen):
    assert open_image(encoded(Image.new(mode, (3, 2), colour), "TIFF"), IN_MEMORY_TABLE).getpixel((0, 0)) == seen


def test_a_palette_s_transparent_colour_is_white():
    assert (
        open_image(encoded(Image.new("P", (3, 2)), "GIF", transparency=0), IN_MEMORY_TABLE).getpixel((0, 0))
        == (255,) * 3
    )


def test_a_photograph_taken_sideways_is_upright():
    upright, exif = np.zeros((32, 16), np.uint8), Image.Exif()
    upright[:16], exif[0x0112] = 255, 6
    opened = open_image(encoded(Image.fromarray(np.rot90(upright)), "JPEG", exif=exif), IN_MEMORY_TABLE)
    assert np.abs(np.asarray(opened, int)[..., 0] - upright).max() < 10


def test_a_folder_a_list_of_paths_and_stored_bytes_give_the_same_rows(listing):
    sources = listing, listing.parent / "files", stored_images(SHADES)
    first, *others = (coreset.select(source, 24, **PIXELS).indices.tolist() for source in sources)
    assert others == [first, first]


def test_the_shades_keep_their_shares_to_within_a_row_on_average():
    """Random rows miss by about 2.5. One seed in eight misses by up to 2, as a latent axis of noise is matched too."""
    errors = []
    for seed in range(6):
        shades = np.random.default_rng(seed).integers(0, 4, 120)
        rows = coreset.select(stored_images(shades), 24, seed=seed, **PIXELS).indices
        errors.append(np.abs(np.bincount(shades[rows], minlength=4) - np.bincount(shades) / 5).max())
    assert np.mean(errors) <= 1


@pytest.mark.parametrize("content", [b"no image", picture(0, 0)[:100], None])
def test_a_broken_or_missing_image_is_named_in_one_line(listing, content):
    file = listing.parent / "files/007.png"
    if content:
        file.write_bytes(content)
    else:
        file.unlink()
    with refused(r"^[^\n]*files.007\.png[^\n]*$"):
        coreset.select(listing, 5, **PIXELS)


def test_a_row_with_no_image_is_no_error(listing):
    rows = listing.read_text().splitlines()
    listing.write_text("\n".join(f"{row},{number or 'n'}" for number, row in enumerate([*rows, "", "NA"])))
    assert len(coreset.select(listing, 5, **PIXELS)) == 5


def test_a_path_that_two_tables_folders_both_have_is_refused(tmp_path):
    for part in "ab":
        (tmp_path / part).mkdir()
        (tmp_path / part / "list.csv").write_text("file,n\nx.png,1\n")
        (tmp_path / part / "x.png").write_bytes(picture(0, 0))
    with refused("Make the paths absolute"):
        open_image("x.png", open_table([tmp_path / part / "list.csv" for part in "ab"]))


@pytest.mark.parametrize("source", ["list.csv", "files"])
def test_an_image_edited_behind_its_path_is_seen(listing, source):
    data = listing.parent / source
    assert [coreset.select(data, 24, **PIXELS).cached for _ in range(2)] == [False, True]
    (listing.parent / "files/003.png").write_bytes(picture(999, 3))
    after = coreset.select(data, 24, **PIXELS)
    assert not after.cached
    assert after.indices.tolist() == coreset.select(data, 24, cache=False, **PIXELS).indices.tolist()


@pytest.mark.parametrize(("dtype", "low", "high"), [(np.uint16, 950, 1130), (np.int32, 0, 100), (np.float32, -25, -5)])
def test_an_image_in_a_narrow_band_of_its_type_keeps_its_pattern_and_its_brightness(dtype, low, high):
    ramp = np.linspace(low, high, 64).reshape(8, 8)
    dim, bright = (
        np.asarray(open_image(encoded(Image.fromarray(values.astype(dtype)), "TIFF"), IN_MEMORY_TABLE), float)[..., 0]
        for values in (ramp, ramp + 4 * (high - low))
    )
    assert np.corrcoef(dim.ravel(), ramp.ravel())[0, 1] > 0.999
    assert np.ptp(dim) > 100
    assert bright.mean() > dim.mean() + 1
