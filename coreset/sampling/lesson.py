"""What a choice for training leaves beside its rows, and how that is told."""

from dataclasses import dataclass
from typing import Any

from coreset.arrays import IntArray
from coreset.errors import pluralize

NO_LABEL = "With no label to learn, these are typical rows. With --label, --for training chooses far better ones."
NO_TEACHER = "Only a teacher finds doubtful rows. Give --for training and --label."
UNLIKE = (
    "The rows are those that models learn most from. They are not meant to look like the parent, and no weights make "
    "them estimate it, so never score a model on them."
)


@dataclass(frozen=True)
class Lesson:
    judged: int  # how many rows the teacher predicted: all that could be chosen, or a sample of them
    is_sampled: bool
    doubtful: IntArray  # those of them that were set aside as likely label errors, most doubtful first
    unlabelled: int  # rows that were left out for having no label

    def facts(self) -> dict[str, Any]:
        return {
            "judged": self.judged,
            "sampled": self.is_sampled,
            "set_aside": len(self.doubtful),
            "unlabelled": self.unlabelled,
        }


def set_aside_lines(facts: dict[str, Any]) -> list[str]:
    """From a lesson's facts."""
    among = f"a sample of {facts['judged']:,}" if facts["sampled"] else f"{facts['judged']:,}"
    found = [f"{pluralize(facts['set_aside'], 'row')} of {among}, whose labels are wrong or hard to predict."]
    if facts["set_aside"]:
        found[0] += " --write-doubtful FILE writes them."
    if facts["unlabelled"]:
        found.append(f"{pluralize(facts['unlabelled'], 'row')} with no label.")
    return found
