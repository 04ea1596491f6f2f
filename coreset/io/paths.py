"""What the name of an input or output tells: its format, whether it is a glob or a URL, and which parts are secret.

Passwords and tokens must never reach a message, so URLs are shown through `display_name` and libraries' errors through
`summarize_error`. The command line also passes every error through `hide_secrets`.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

STANDARD_STREAM = "-"  # This name stands for standard input or standard output.
AND_THE_REST = " and the rest"  # A table of several paths is named by its first path and this ending.
DELTA_LOG = "_delta_log"  # A folder that holds this one is a Delta table.

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".xz", ".zip")
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"})
# The extensions of each tabular format. If a folder holds several formats, the first in this order is its data.
SUFFIXES_BY_FORMAT = (
    {".parquet", ".pq"},
    {".arrow", ".feather", ".ipc"},
    {".jsonl", ".ndjson"},
    {".csv", ".tsv"},
    {".npy", ".npz"},
    {".xlsx", ".xlsm", ".xls", ".ods"},
    {".json"},
    {".txt", ".dat", ".data", ".tab"},
)
DATA_SUFFIXES = frozenset().union(*SUFFIXES_BY_FORMAT)

WEB_SCHEMES = ("http", "https")
BUCKET_SCHEMES = ("s3", "gs", "az")
STORE_SCHEMES = (*BUCKET_SCHEMES, "hf")  # The Hugging Face Hub is read like a bucket, but is never written to.
POSTGRES_SCHEMES = ("postgresql", "postgres")

# pathlib collapses "://" to ":/", so the schemes that we read are also recognised with a single slash.
_URL_START = re.compile(
    r"(?P<scheme>(?:jdbc:)?[a-z][\w+-]+)://|(?P<collapsed>https?|s3|gs|az|hf|file|postgres(?:ql)?):[/\\]", re.IGNORECASE
)
# A login ends at the last @ before the path. If its password holds an unescaped / or ?, it ends at the last @ of all.
_LOGIN = re.compile(r"([^/?]*|[^/?:\[]*:(?!\d+[/?]).*)@", re.DOTALL)
_DATABASE_LOGIN = re.compile(r"(.*)@", re.DOTALL)
_PASSWORD_PARAMETER = re.compile(r"(?<=password=)('[^']*'|\S+)", re.IGNORECASE)
_MAX_ERROR_CHARACTERS = 300


def split_suffix(name: str) -> tuple[str, str, str]:
    """Split a file name into its stem, extension and compression, such as ("sales", ".csv", ".gz")."""
    path = Path(name)
    compression = path.suffix if path.suffix.lower() in COMPRESSION_SUFFIXES else ""
    uncompressed = Path(path.stem) if compression else path
    return uncompressed.stem, uncompressed.suffix, compression


def extension_of(path: Path | str) -> str:
    """Return the extension that names a file's format, in lower case and without any compression suffix."""
    return split_suffix(str(path))[1].lower()


def is_glob(path: Path) -> bool:
    """Return whether a path is a pattern. A file that exists is not, whatever characters its name holds."""
    return bool(re.search(r"[*?\[]", str(path))) and not os.path.lexists(path)


def absolute_path(path: Path) -> Path:
    """Make a path absolute and normalise it. Unlike `Path.resolve`, this does not follow links out of a dataset."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def as_url(name: object) -> str | None:
    """Return the name as a URL, or None if it is not one.

    The scheme is put in lower case, and loses the driver that SQLAlchemy adds, as in postgresql+psycopg.
    """
    text = os.fspath(name) if isinstance(name, str | Path) else ""
    match = _URL_START.match(text)
    if not match:
        return None
    scheme = (match["scheme"] or match["collapsed"]).lower().partition("+")[0]
    rest = text[match.end() :]
    if match["collapsed"]:
        rest = rest.replace(os.sep, "/")
        if scheme == "file":
            rest = f"/{rest}"
    return f"{scheme}://{rest}"


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def as_local(name: Path | str) -> Path | str:
    """Return the path that a file:// URL stands for. Any other name is returned as it is."""
    url = as_url(name)
    if not url or scheme_of(url) != "file":
        return name
    from urllib.request import url2pathname

    return Path(url2pathname(re.sub(r"^file://(localhost(?=/))?", "", url)))


def split_login(url: str) -> tuple[str, str]:
    """Return the "user:password" of a URL, which may be empty, and the URL without it."""
    scheme, _, rest = url.partition("://")
    pattern = _LOGIN if scheme in (*WEB_SCHEMES, *STORE_SCHEMES) else _DATABASE_LOGIN
    match = pattern.match(rest)
    if not match:
        return "", url
    return match[1], f"{scheme}://{rest[match.end() :]}"


def display_name(name: Path | str) -> str:
    """Return a name that is safe to show. A URL loses its login, and its query, which may hold tokens or signatures."""
    url = as_url(name)
    if not url:
        return _PASSWORD_PARAMETER.sub("***", str(name))
    if scheme_of(url) in STORE_SCHEMES:  # Here a ? is part of a glob, and starts no query.
        return split_login(url)[1]
    _, without_login = split_login(_PASSWORD_PARAMETER.sub("***", url))
    return without_login.partition("?")[0]


def hide_secrets(message: str, names: Iterable[str]) -> str:
    """Remove from a message whatever `display_name` would remove from these names, wherever it quotes them."""
    for name in names:
        secrets = []
        if start := _URL_START.search(name):  # An argument may have a flag in front, as in --target=URL.
            url = as_url(name[start.start() :]) or ""
            login, bare_url = split_login(url)
            query = "" if scheme_of(url) in STORE_SCHEMES else bare_url.partition("?")[2]
            secrets = [f"{login}@" if login else "", f"?{query}" if query else ""]
        for secret in filter(None, secrets):
            # The name may have been quoted by `repr`, or have lost repeated slashes as a `Path`.
            for form in (secret, repr(secret)[1:-1], re.sub("/+", "/", secret)):
                message = message.replace(form, "")
        for password in _PASSWORD_PARAMETER.findall(name):
            message = message.replace(f"={password}", "=***")
    return message


def summarize_error(error: BaseException, url: str = "") -> str:
    """Return the first line of a library's error message, with any password from the URL masked."""
    login, _ = split_login(url)
    passwords = [login.partition(":")[2], *re.findall(r"password=([^&]*)", url, re.IGNORECASE)]
    message = str(error)
    for password in [*passwords, *map(unquote, passwords)]:
        if password:
            message = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", message)
    first_line = message.strip().partition("\n")[0]
    summary = " ".join(first_line.split()).rstrip(".")
    return summary[:_MAX_ERROR_CHARACTERS] or type(error).__name__
