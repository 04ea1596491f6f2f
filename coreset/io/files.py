"""The bytes of files: reading an input that may be compressed or piped in, and compressing an output."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from hashlib import file_digest
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, cast

import pyarrow as pa

from coreset.errors import CoresetError, changed_data_error, first_line
from coreset.io.paths import STANDARD_STREAM, display_name
from coreset.runtime.storage import TemporaryCopy, copy_blocks, find_enclosing_copy, restore_names

BLOCK_BYTES = 2 << 20  # Files are read this much at a time.
MAX_CACHED_BYTES = 64 << 20  # Content up to this size is decompressed once and then kept in memory.
FILES_PER_HASHING_TASK = 64  # One small file is too little work to hand to a thread.

_MAX_PIPED_BYTES = 16 << 20  # A pipe with more than this is copied to a temporary file.
_MIN_PAGE_BYTES = 512  # The size of a SQLite or DuckDB file is a multiple of this.
_COMPRESSION_BY_SIGNATURE = {
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"\xfd7zXZ\0": ".xz",
    b"PK\x03\x04": ".zip",
    **{b"BZh%d1AY&SY" % level: ".bz2" for level in range(1, 10)},
}
# The libraries that read files raise these when a file is corrupt or truncated.
_CORRUPTION_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


class FileStamp(NamedTuple):
    """What is checked to notice that a file has changed."""

    size: int
    modified_ns: int


class InputFile:
    """One input file, which gives the same bytes on every pass or else raises an error.

    An input that cannot be read twice, such as standard input or a named pipe, is kept in memory or in a temporary
    file. If the file is a database that only its engine may open, just its header can be read here.
    """

    def __init__(self, path: Path | str, max_cached_bytes: int = MAX_CACHED_BYTES) -> None:
        is_standard_input = str(path) == STANDARD_STREAM
        self.path = Path(path).absolute()
        self.max_cached_bytes = max_cached_bytes
        # If the file is a temporary copy, this reference keeps it on disk for as long as it may be read.
        self._copy = find_enclosing_copy(self.path)
        if is_standard_input:
            self.name = "standard input"
        else:
            self.name = display_name(restore_names(str(path), [self._copy]) if self._copy else path)

        self._piped: bytes | TemporaryCopy | None = None
        self._uncompressed_copy: TemporaryCopy | None = None
        self.decompressed: bytes | None = None  # This caches the content of a small compressed file.
        with self.reading_errors():
            if is_standard_input:
                self._piped = self._read_pipe(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self._piped = self._read_pipe(pipe)
            self.stamp = self._current_stamp()
            self.database_header = database_header(self.path) if self.paths else None
        with self.open_raw() as file:
            self.signature = file.read(16)  # These first bytes identify most binary formats.
        self.compression = _detect_compression(self.signature)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"decompressed": None, "_uncompressed_copy": None}

    def _read_pipe(self, pipe: IO[bytes]) -> bytes | TemporaryCopy:
        start = pipe.read(_MAX_PIPED_BYTES)
        if len(start) < _MAX_PIPED_BYTES:
            return start
        return copy_blocks(chain([start], iter(lambda: pipe.read(BLOCK_BYTES), b"")), self.name)

    @property
    def _raw_path(self) -> Path:
        return self._piped.path if isinstance(self._piped, TemporaryCopy) else self.path

    @property
    def paths(self) -> tuple[Path, ...]:
        """The file's path, or nothing if its content was piped in."""
        return (self.path,) if self._piped is None else ()

    @property
    def inner_name(self) -> str:
        """The name whose extension tells the format. For a zip archive, that is the name of its member."""
        if self.compression == ".zip":
            return self.members()[0]
        return self.path.name if self.paths else ""

    def _current_stamp(self) -> FileStamp:
        if isinstance(self._piped, bytes):
            return FileStamp(len(self._piped), 0)
        status = self._raw_path.stat()
        return FileStamp(status.st_size, status.st_mtime_ns)

    def check_unchanged(self) -> None:
        """Refuse to go on if the file was changed or removed since it was opened."""
        if self.database_header:  # Its engine gives a consistent view of it, even while others write.
            return
        is_removed = bool(self.paths) and not self.path.exists()
        if is_removed or self._current_stamp() != self.stamp:
            raise changed_data_error(self.name)

    @contextmanager
    def reading_errors(self, *other_errors: type[Exception]) -> Iterator[None]:
        """Turn whatever a library raises for a missing or corrupt file into a `CoresetError` of one line."""
        try:
            yield
        except CoresetError:
            raise
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            raise CoresetError(f"Cannot read {self.name}: {error.strerror or error}.") from error
        except (*_CORRUPTION_ERRORS, *other_errors) as error:
            raise CoresetError(f"{self.name} is damaged or cut off: {first_line(error)}.") from error

    @contextmanager
    def open_raw(self) -> Iterator[IO[bytes]]:
        """Open the file as it is, without decompressing it."""
        self.check_unchanged()
        content = self.database_header or self._piped
        with (
            self.reading_errors(),
            io.BytesIO(content) if isinstance(content, bytes) else self._raw_path.open("rb") as file,
        ):
            yield file
        self.check_unchanged()

    def raw_blocks(self) -> Iterator[bytes]:
        """Yield the file's bytes as they are, without decompressing them."""
        with self.open_raw() as file:
            while block := file.read(BLOCK_BYTES):
                yield block

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """Yield the decompressed content from a byte offset on."""
        if self.compression and self.decompressed is None:
            yield from skip_bytes(self._decompress_and_cache(), offset)
            return
        with self.open_raw() as file:
            stream = file if self.decompressed is None else io.BytesIO(self.decompressed)
            stream.seek(offset)
            while block := stream.read(BLOCK_BYTES):
                self.check_unchanged()
                yield block

    def read_range(self, offset: int, size: int) -> bytes:
        """Return a part of content that is not compressed, or is cached. Several threads may call this at once."""
        if self.decompressed is not None:
            self.check_unchanged()
            return self.decompressed[offset : offset + size]
        with self.open_raw() as file:
            file.seek(offset)
            return file.read(size)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Provide the content as an uncompressed file, for a library that needs a path or random access."""
        if self.compression or isinstance(self._piped, bytes):
            self._uncompressed_copy = self._uncompressed_copy or copy_blocks(self.blocks(), self.name)
            yield self._uncompressed_copy.path
        else:
            yield self._raw_path

    def members(self) -> list[str]:
        """Return the names of the files in a zip archive, without those that macOS adds."""
        with self.open_raw() as file, zipfile.ZipFile(file) as archive:
            names = archive.namelist()
        return [name for name in names if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX")]

    def _decompress_and_cache(self) -> Iterator[bytes]:
        blocks: list[bytes] = []
        size = 0
        for block in self._decompress():
            size += len(block)
            if size <= self.max_cached_bytes:
                blocks.append(block)
            else:
                blocks.clear()
            yield block
        if size <= self.max_cached_bytes:
            self.decompressed = b"".join(blocks)

    def _decompress(self) -> Iterator[bytes]:
        with self.open_raw() as file, ExitStack() as stack:
            stream = self._open_decompressor(file, stack)
            stack.callback(stream.close)
            try:
                while block := stream.read(BLOCK_BYTES):
                    yield block
            except _CORRUPTION_ERRORS as error:
                line = self._last_readable_line()
                raise CoresetError(f"{self.name} is damaged or cut off near line {line:,}.") from error

    def _last_readable_line(self) -> int:
        """Read a corrupt stream again, in small steps, to find the line at which it fails."""
        line = 1
        with self.open_raw() as file, ExitStack() as stack:
            stream = self._open_decompressor(file, stack)
            with suppress(*_CORRUPTION_ERRORS):
                while block := stream.read(4096):
                    line += block.count(b"\n")
        return line

    def _open_decompressor(self, file: IO[bytes], stack: ExitStack) -> "pa.NativeFile | IO[bytes] | io.BufferedIOBase":
        match self.compression:
            case ".gz":
                return gzip.open(file)
            case ".bz2":
                return bz2.open(file)
            case ".xz":
                return lzma.open(file)
            case ".zst":
                return pa.CompressedInputStream(file, "zstd")
            case _:
                archive = stack.enter_context(zipfile.ZipFile(file))
                return archive.open(self.members()[0])


def incomplete_download_error(name: Path | str) -> CoresetError:
    return CoresetError(f"The download of {name} broke off before its end. Try again.")


def database_header(path: Path) -> bytes | None:
    """Return the header of a database whose locks we would release by opening it, and None for any other file."""
    if path.stat().st_size % _MIN_PAGE_BYTES and ".wal" not in path.name:  # DuckDB's log may have any size.
        return None
    from coreset.io.locks import protected_header

    return protected_header(path)


def read_start(path: Path, size: int) -> bytes:
    """Return up to `size` of a regular file's first bytes. Unlike `open`, this is safe for a database in use."""
    if header := database_header(path):
        return header[:size]
    with path.open("rb") as file:
        return file.read(size)


def hash_file(path: Path) -> bytes:
    """Return the SHA-256 hash of a file. One that was hashed recently is read again only if it has changed."""
    status = path.stat()
    return _hash_version(str(path), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(2**15)
def _hash_version(path: str, version: tuple[int, ...]) -> bytes:
    with Path(path).open("rb") as file:
        return file_digest(file, "sha256").digest()


def _detect_compression(start: bytes) -> str:
    """Return the usual suffix of the compression that a file's first bytes show, or "" if there is none."""
    for signature, compression in _COMPRESSION_BY_SIGNATURE.items():
        if start.startswith(signature):
            return compression
    return ""


def skip_bytes(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    """Yield the blocks without their first `count` bytes."""
    for block in blocks:
        if count < len(block):
            yield block[count:]
        count = max(0, count - len(block))


class UnclosableWriter(io.RawIOBase):
    """A wrapper for libraries that close the file they are given, or that ask a pipe for its position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        count = self._file.write(data)
        self._position += count
        return count

    def tell(self) -> int:
        return self._position


def create_zip_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open a new member for writing. It has a fixed date, so that equal content gives equal bytes."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type = archive.compression
    return archive.open(entry, "w", force_zip64=True)


@contextmanager
def compressing(file: IO[bytes], compression: str, member_name: str) -> Iterator[IO[bytes]]:
    """Provide a stream that compresses into the file and leaves it open. No timestamp is written.

    `compression` is a suffix such as ".gz", or "" for none. Only a zip archive uses `member_name`.
    """
    with ExitStack() as stack:
        stream: object
        match compression:
            case ".gz":
                stream = gzip.GzipFile("", "wb", 6, file, mtime=0)
            case ".bz2":
                stream = bz2.BZ2File(file, "wb")
            case ".xz":
                stream = lzma.LZMAFile(file, "wb")  # noqa: SIM115
            case ".zst":
                stream = pa.CompressedOutputStream(UnclosableWriter(file), "zstd")
            case ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
                stream = create_zip_member(archive, member_name)
            case _:
                stream = UnclosableWriter(file)
        yield stack.enter_context(cast(IO[bytes], stream))
