"""URLs, and the secrets in them that are never shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

WEB = ("http", "https")
BUCKETS = ("s3", "gs", "az")
STORES = (*BUCKETS, "hf")  # the Hub is only read
POSTGRES = ("postgresql", "postgres")

# pathlib makes one slash of the two, so the schemes that are read are known by one as well.
_URL = re.compile(r"((?:jdbc:)?[a-z][\w+-]+)://|(https?|s3|gs|az|hf|file|postgres(?:ql)?):[/\\]", re.IGNORECASE)
# Up to the last @ of the host's part, or to the last of all where a password holds a / or a ? that was not escaped.
_LOGIN = re.compile(r"([^/?]*|[^/?:\[]*:(?!\d+[/?]).*)@", re.DOTALL)
_PASSWORD = re.compile(r"(?<=password=)('[^']*'|\S+)", re.IGNORECASE)


def as_url(name: object) -> str | None:
    """The URL that this is, if any, with its scheme in lower case and without the driver that SQLAlchemy adds."""
    text = os.fspath(name) if isinstance(name, str | Path) else ""
    found = _URL.match(text)
    if not found:
        return None
    scheme = (found[1] or found[2]).lower().partition("+")[0]
    rest = text[found.end() :] if found[1] else text[found.end() :].replace(os.sep, "/")
    return f"{scheme}://{'/' if scheme == 'file' and found[2] else ''}{rest}"


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def as_local(name: Path | str) -> Path | str:
    """The path that a file:// URL stands for. Any other name stays as it is."""
    url = as_url(name)
    if not url or scheme_of(url) != "file":
        return name
    from urllib.request import url2pathname

    return Path(url2pathname(re.sub(r"^file://(localhost(?=/))?", "", url)))


def split_login(url: str) -> tuple[str, str]:
    """The "user:password" of a URL, and the URL without it."""
    scheme, _, rest = url.partition("://")
    found = _LOGIN.match(rest) if scheme in (*WEB, *STORES) else re.match(r"(.*)@", rest, re.DOTALL)
    return (found[1], f"{scheme}://{rest[found.end() :]}") if found else ("", url)


def display_name(name: Path | str) -> str:
    """A name for messages. A URL loses its login, and its query, where tokens and signatures go."""
    url = as_url(name)
    if not url:
        return _PASSWORD.sub("***", str(name))
    if scheme_of(url) in STORES:  # where ? is part of a pattern
        return split_login(url)[1]
    return split_login(_PASSWORD.sub("***", url))[1].partition("?")[0]


def summarize_error(error: BaseException, url: str = "") -> str:
    """The first line of a library's message, without any password that the URL holds."""
    passwords = [split_login(url)[0].partition(":")[2], *re.findall(r"password=([^&]*)", url, re.IGNORECASE)]
    text = str(error)
    for secret in filter(None, [*passwords, *map(unquote, passwords)]):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return " ".join(text.strip().partition("\n")[0].split()).rstrip(".")[:300] or type(error).__name__


def split_suffix(name: str) -> tuple[str, str, str]:
    """A file name as stem, extension and compression: ("sales", ".csv", ".gz")."""
    path = Path(name)
    compression = path.suffix if path.suffix.lower() in COMPRESSIONS else ""
    inner = Path(path.stem) if compression else path
    return inner.stem, inner.suffix, compression


COMPRESSIONS = (".gz", ".bz2", ".zst", ".xz", ".zip")
