"""What `--for training` cannot be combined with, found before any work is done."""

from coreset.dataset.parent import Parent
from coreset.errors import CoresetError
from coreset.io.derived import MultiLabelTable
from coreset.options import ConstraintOptions, ModelOptions, SearchOptions


def is_taught(parent: Parent, search: SearchOptions) -> bool:
    """With no label there is nothing to learn, and typical rows are chosen instead."""
    return search.purpose == "training" and parent.label is not None


def check_training(parent: Parent, search: SearchOptions, constraints: ConstraintOptions, model: ModelOptions) -> None:
    if search.student is not None:
        _check_student(parent, search)
    if not is_taught(parent, search):
        return
    causes = {
        "chooses single rows, and --group takes only whole groups": parent.group is not None,
        "does not match a distribution, which is what --weights changes": parent.weights is not None,
        "does not match a distribution, which is what --target names": constraints.target is not None,
        "is no part of the recipe that --preset original follows": model.original,
        "learns one answer a row, and the label is lists of tags": isinstance(parent.table, MultiLabelTable),
    }
    for cause, holds in causes.items():
        if holds:
            raise CoresetError(f"--for training {cause}. Use --for likeness.")


def _check_student(parent: Parent, search: SearchOptions) -> None:
    if not is_taught(parent, search):
        raise CoresetError('A student needs purpose="training" and a label.')
    if isinstance(search.student, type) or not hasattr(search.student, "__sklearn_tags__"):
        raise CoresetError(f"student takes a scikit-learn estimator, such as SVC(), not {search.student!r}.")
