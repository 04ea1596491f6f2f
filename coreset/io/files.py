"""A file's bytes, whether plain, compressed or piped in, and the same bytes on every pass."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from coreset.errors import CoresetError
from coreset.io.atomic import STANDARD_STREAM
from coreset.io.paths import display_name
from coreset.runtime.temporary import copy_of, renamed, scratch_holding

BLOCK_BYTES = 2 << 20
HELD_BYTES = 64 << 20  # compressed content up to this size is unpacked once and kept

_SIGNATURES = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"\xfd7zXZ\0": ".xz", b"PK\x03\x04": ".zip"}
_SIGNATURES |= {b"BZh%d1AY&SY" % level: ".bz2" for level in range(1, 10)}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


class InputFile:
    """One input file. What cannot be read twice, such as standard input, is kept in memory."""

    def __init__(self, path: Path | str, room: int = HELD_BYTES) -> None:
        self.room = room  # for keeping what was unpacked
        piped = str(path) == STANDARD_STREAM
        self.path = Path(path).absolute()
        self.scratch = scratch_holding(self.path)  # so that a temporary copy lasts as long as it is read
        self.name = (
            "standard input" if piped else display_name(renamed(str(path), [self.scratch]) if self.scratch else path)
        )
        self.piped: bytes | None = None
        self.decompressed: bytes | None = None
        with self.reading_errors():
            if piped or not self.path.is_file():
                self.piped = sys.stdin.buffer.read() if piped else self.path.read_bytes()
            self.stamp = self._stamp()
        with self.open_raw() as file:
            self.signature = file.read(16)
        self.compression = next((kind for mark, kind in _SIGNATURES.items() if self.signature.startswith(mark)), "")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"decompressed": None}

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,) if self.piped is None else ()

    @property
    def inner_name(self) -> str:
        """The name whose extension tells the format: a zip's member has its own."""
        if self.compression == ".zip":
            return self.members()[0]
        return self.path.name if self.paths else ""

    def _stamp(self) -> tuple[int, int]:
        if self.piped is not None:
            return len(self.piped), 0
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        if (self.paths and not self.path.exists()) or self._stamp() != self.stamp:
            raise CoresetError(f"{self.name} changed while it was being read. Run again once it is complete.")

    @contextmanager
    def reading_errors(self, *also: type[Exception]) -> Iterator[None]:
        """Turn whatever a library raises on a missing or damaged file into one line."""
        try:
            yield
        except CoresetError:
            raise
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            raise CoresetError(f"Cannot read {self.name}: {error.strerror or error}.") from error
        except (*_DAMAGE, *also) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise CoresetError(f"{self.name} is damaged or cut off: {cause[:160]}.") from error

    @contextmanager
    def open_raw(self) -> Iterator[IO[bytes]]:
        self.check_unchanged()
        with self.reading_errors(), self.path.open("rb") if self.piped is None else io.BytesIO(self.piped) as file:
            yield file
        self.check_unchanged()

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The content as a plain file, for a library that takes nothing else."""
        if self.paths and not self.compression:
            yield self.path
        else:
            scratch = copy_of(self.blocks(), self.name)
            yield scratch.path

    def raw_blocks(self) -> Iterator[bytes]:
        with self.open_raw() as file:
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")

    def members(self) -> list[str]:
        """The files in a zip archive, less those that macOS adds."""
        with self.open_raw() as file, zipfile.ZipFile(file) as archive:
            names = archive.namelist()
        return [name for name in names if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX")]

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """The content, uncompressed, from an offset on."""
        if self.compression and self.decompressed is None:
            yield from skip_bytes(self._unpack_and_hold(), offset)
            return
        with self.open_raw() as file:
            stream = file if self.decompressed is None else io.BytesIO(self.decompressed)
            stream.seek(offset)
            while block := stream.read(BLOCK_BYTES):
                self.check_unchanged()
                yield block

    def _unpack_and_hold(self) -> Iterator[bytes]:
        kept: list[bytes] = []
        size = 0
        for block in self._unpack():
            size += len(block)
            kept = [*kept, block] if size <= self.room else []
            yield block
        if size <= self.room:
            self.decompressed = b"".join(kept)

    def _unpack(self) -> Iterator[bytes]:
        with self.open_raw() as file, ExitStack() as stack:
            stream = stack.enter_context(self._unpacker(file, stack))
            try:
                yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
            except _DAMAGE as error:
                raise CoresetError(f"{self.name} is damaged or cut off near line {self._last_line():,}.") from error

    def _last_line(self) -> int:
        """How far a damaged stream can be read."""
        line = 1
        with self.open_raw() as file, ExitStack() as stack:
            stream = self._unpacker(file, stack)
            try:
                while block := stream.read(4096):
                    line += block.count(b"\n")
            except _DAMAGE:
                pass
        return line

    def _unpacker(self, file: IO[bytes], stack: ExitStack) -> Any:
        if self.compression == ".zip":
            return stack.enter_context(zipfile.ZipFile(file)).open(self.members()[0])
        if self.compression == ".zst":
            return pa.CompressedInputStream(file, "zstd")
        openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
        return openers[self.compression](file)


def skip_bytes(blocks: Iterator[bytes], offset: int) -> Iterator[bytes]:
    for block in blocks:
        if offset < len(block):
            yield block[offset:]
        offset = max(0, offset - len(block))


class KeptOpen(io.RawIOBase):
    """A file for libraries that close what they are given, or that ask a pipe for its position."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.position = file, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        count = self.file.write(data)
        self.position += count
        return count

    def tell(self) -> int:
        return self.position


def zip_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """A new member with a fixed date, so that equal content gives equal bytes."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type = archive.compression
    return archive.open(entry, "w", force_zip64=True)


@contextmanager
def packed(file: IO[bytes], compression: str, member: str) -> Iterator[IO[bytes]]:
    """A stream that compresses into the file, with no timestamp."""
    with ExitStack() as stack:
        packers: dict[str, Any] = {
            "": lambda: KeptOpen(file),
            ".gz": lambda: gzip.GzipFile("", "wb", 6, file, mtime=0),
            ".bz2": lambda: bz2.BZ2File(file, "wb"),
            ".xz": lambda: lzma.LZMAFile(file, "wb"),  # noqa: SIM115
            ".zst": lambda: pa.CompressedOutputStream(KeptOpen(file), "zstd"),
            ".zip": lambda: zip_member(stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED)), member),
        }
        yield stack.enter_context(packers[compression]())
