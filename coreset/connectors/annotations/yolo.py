"""YOLO's label files: a line for each object, of its class's number and then a box, a polygon or key points."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from coreset.connectors.annotations.documents import Classes, Sidecars, read_text
from coreset.errors import CoresetError

Names = Mapping[int, str]  # each class's, by its number

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_OBJECT = re.compile(rf"\s*(\d{{1,9}}(?:\.0*(?:e\+00)?)?)(?:\s+{_NUMBER}){{4,}}\s*")
_PROBED_FILES = 100


def label_files(sidecars: Sidecars) -> dict[Path, Path]:
    """For each image its .txt file. One in a folder of labels comes before one that may be a caption."""
    found = {}
    for image, files in sidecars.items():
        if texts := [file for file in files if file.suffix.lower() == ".txt"]:
            found[image] = next((file for file in texts if "labels" in set(file.parts) - set(image.parts)), texts[0])
    return found


def look_like_labels(files: Sequence[Path]) -> bool:
    """Whether at least half of those that say anything begin with an object."""
    texts = (read_text(file).strip() for file in files)
    firsts = [text.splitlines()[0] for text, _ in zip(filter(None, texts), range(_PROBED_FILES), strict=False)]
    return bool(firsts) and 2 * sum(bool(_OBJECT.fullmatch(line)) for line in firsts) >= len(firsts)


def is_legend(file: Path) -> bool:
    return file.name.lower() == "classes.txt" or file.suffix == ".names"


def read_legend(file: Path) -> Names:
    return dict(enumerate(line.strip() for line in read_text(file).rstrip().splitlines()))


def read_classes(labels: Mapping[Path, Path], legends: Mapping[Path, Names]) -> Classes:
    """Each label file is read by the legend that is nearest above it. With none, classes keep their numbers."""
    classes = {}
    for image, file in labels.items():
        above = [legend for legend in legends if legend.parent in file.parents] or list(legends)
        legend = max(above, key=lambda path: len(path.parts), default=None)
        numbers = _class_numbers(file)
        classes[image] = _named(numbers, file, legend, legends[legend]) if legend else list(map(str, numbers))
    return classes


def _class_numbers(file: Path) -> list[int]:
    numbers = []
    for place, line in enumerate(read_text(file).splitlines(), 1):
        if match := _OBJECT.fullmatch(line):
            numbers.append(int(match[1].partition(".")[0]))
        elif line.strip():
            raise CoresetError(
                f"Line {place:,} of {file} is no YOLO label, which is a class's number and 4 or more coordinates. "
                "Mend or remove it."
            )
    return numbers


def _named(numbers: list[int], file: Path, legend: Path, names: Names) -> list[str]:
    if unknown := [number for number in numbers if number not in names]:
        raise CoresetError(f"{file} has class {unknown[0]}, which {legend} does not name. Mend one of the two.")
    return [names[number] for number in numbers]
