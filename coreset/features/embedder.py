"""Turn a text, image or vector column into a matrix with a row for each cell.

Images, and text for which the user names a model, are embedded by a pretrained model. Other text becomes TF-IDF
weights of character n-grams. Vectors are used as they are, apart from scaling.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import pyarrow as pa

from coreset.arrays import Float32Array
from coreset.errors import CoresetError, Option
from coreset.features.boilerplate import Boilerplate, find_boilerplate, remove_boilerplate
from coreset.features.categorical import is_binary
from coreset.features.embeddings import content_hashes, count_truncated, embed_cells
from coreset.features.ngrams import fit_idf, tfidf_matrix
from coreset.features.pretrained_files import PretrainedModel, find_model
from coreset.features.projection import Matrix
from coreset.features.table_sample import TableSample
from coreset.features.text import extract_texts, fill_empty
from coreset.features.vector import MAX_SPARSE_WIDTH, VectorScaler, fit_vector_scaler, to_matrix, vector_width
from coreset.io.interop import ArrowArray
from coreset.io.table import IMAGE_PATHS_KEY, SPARSE_WIDTH_KEY, Table
from coreset.io.value_formats import is_missing
from coreset.runtime.compute import check_memory, current_limits
from coreset.runtime.context import EmbeddingRuntime

_NGRAM_FITTING_BYTES = 200 * 10**6  # The memory for the n-grams of a sample and for finding their principal components.


@dataclass(frozen=True)
class Embedder:
    """The fitted embedding of one column. It is stored in model files, so it holds none of the column's cells."""

    kind: str  # The column type: "text", "image" or "vector".
    width: int = 0  # The length of a vector, or of a pretrained model's embedding.
    model: str | None = None  # The name of the pretrained model.
    model_digest: str = ""  # A hash of the pretrained model's files.
    idf: Float32Array | None = None  # The weights of the n-grams, for text without a pretrained model.
    image_digest: str = ""  # A hash of the image files that the fitted column's paths point to.
    roles: Sequence[str] = ()  # The chat roles whose turns are read. With none, all turns are.
    boilerplate: Boilerplate | None = None  # Hashes of the passages that most texts share.
    scaler: VectorScaler | None = None  # The scaling of a vector column. Older model files have none.

    def __call__(self, cells: ArrowArray, name: str, table: Table, runtime: EmbeddingRuntime) -> Matrix:
        """Embed some cells of the table's column `name`. A missing cell becomes a row of zeros."""
        cells = self.preprocess(cells)
        if self.idf is not None:
            return tfidf_matrix(cells, self.idf)
        if self.model is not None:
            return self._embed_pretrained(cells, table, runtime)
        matrix = to_matrix(cells, self.width, name)
        return self.scaler(matrix) if self.scaler else matrix.astype(np.float32, copy=False)

    def preprocess(self, cells: ArrowArray) -> ArrowArray:
        """Reduce texts to the chosen roles' turns, without boilerplate. A text that is all boilerplate is kept."""
        if self.kind != "text":
            return cells
        texts = extract_texts(cells, self.roles)
        return fill_empty(remove_boilerplate(texts, self.boilerplate), texts)

    def count_truncated(self, cells: ArrowArray, table: Table, runtime: EmbeddingRuntime) -> int:
        """Count the texts that are longer than the pretrained model reads."""
        texts = list(non_missing_cells("text", self.preprocess(cells)).values())
        if not texts:
            return 0
        return count_truncated(find_model(str(self.model), ["text"]), texts, table, runtime)

    def is_current(self, name: str, table: Table, model: PretrainedModel | None) -> bool:
        """Return whether the model's files and the images are unchanged. The table's fingerprint omits both."""
        is_same_model = model is None or (model.name, model.digest) == (self.model, self.model_digest)
        return is_same_model and self.image_digest == _digest_image_files(self.kind, name, table)

    def _embed_pretrained(self, cells: ArrowArray, table: Table, runtime: EmbeddingRuntime) -> Float32Array:
        model = find_model(str(self.model), [self.kind])
        if model.digest != self.model_digest:
            raise CoresetError(
                f"{self.model} has changed since the model file was made. Make that file again with: coreset fit"
            )
        matrix = np.zeros((len(cells), self.width), np.float32)
        if present := non_missing_cells(self.kind, cells):
            matrix[list(present)] = embed_cells(model, list(present.values()), table, runtime)
        return matrix


def fit_embedder(
    kind: str,
    name: str,
    sample: TableSample,
    model: PretrainedModel | None,
    runtime: EmbeddingRuntime,
    roles: Sequence[str] = (),
) -> Embedder:
    """Fit the embedder of the column `name`, whose type is `kind`. Images need a pretrained model."""
    cells = sample.cells[name]
    if kind == "vector":
        field = sample.table.schema.field(name)
        is_sparse = pa.types.is_map(field.type)
        width = min(MAX_SPARSE_WIDTH, int(field.metadata[SPARSE_WIDTH_KEY])) if is_sparse else vector_width(cells)
        return Embedder(kind, width, scaler=fit_vector_scaler(to_matrix(cells, width, name)))

    embedder = Embedder(kind)
    if kind == "text":
        embedder = Embedder(kind, roles=roles, boilerplate=find_boilerplate(extract_texts(cells, roles)))
        cells = embedder.preprocess(cells)
    if model is None:
        check_memory(_NGRAM_FITTING_BYTES + cells.nbytes, current_limits().memory, f'The text of "{name}"')
        return replace(embedder, idf=fit_idf(cells))

    present = non_missing_cells(kind, cells)
    if not present:
        raise CoresetError(
            f'Column "{name}" is empty, so there is nothing to embed. Skip it with ', Option("ignore"), "."
        )
    image_digest = _digest_image_files(kind, name, sample.table, runtime.jobs)  # A missing file stops the run here.
    width = embed_cells(model, list(present.values()), sample.table, runtime).shape[1]
    return replace(embedder, width=width, model=model.name, model_digest=model.digest, image_digest=image_digest)


def non_missing_cells(kind: str, cells: ArrowArray) -> dict[int, str | bytes]:
    """Map the row of each cell that is not missing to its text, its image's path or its image's bytes."""
    holds_bytes = kind == "image" and is_binary(cells.type)
    values = (cells if holds_bytes else extract_texts(cells)).to_pylist()
    return {row: value for row, value in enumerate(values) if value and (holds_bytes or not is_missing(value))}


def _digest_image_files(kind: str, name: str, table: Table, jobs: int = 1) -> str:
    """Hash the files that a column of image paths points to. For other columns, return an empty string.

    The table's fingerprint already covers images that are stored in its cells, and those of an image folder.
    """
    field = table.schema.field(name)
    if kind != "image" or is_binary(field.type) or IMAGE_PATHS_KEY in (field.metadata or {}):
        return ""
    digest = sha256()
    for batch in table.batches(table.batch_size, 0, [name]):
        paths = list(non_missing_cells(kind, batch[name]).values())
        digest.update(content_hashes(kind, paths, table, jobs).tobytes())
    return digest.hexdigest()
