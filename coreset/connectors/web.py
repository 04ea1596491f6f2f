"""One file from a web server, whole or not at all."""

import base64
from collections.abc import Iterator
from http.client import HTTPException, IncompleteRead
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

from coreset import __version__
from coreset.errors import CoresetError
from coreset.io.paths import display_name, split_login, summarize_error
from coreset.runtime.temporary import TemporaryCopy, copy_blocks

_BLOCK_BYTES = 1 << 20
_PATIENCE = 60  # seconds of silence


def download_file(url: str) -> TemporaryCopy:
    try:
        return _download(_request(url), display_name(url))
    except HTTPError as error:
        error.close()
        raise CoresetError(
            f"Cannot read {display_name(url)}: the server answered {error.code} {error.reason}."
        ) from None
    except (IncompleteRead, ConnectionError):
        raise CoresetError(f"The download of {display_name(url)} broke off before its end. Try again.") from None
    except CoresetError:
        raise
    except (OSError, HTTPException, ValueError) as error:
        cause = summarize_error(getattr(error, "reason", error), url)
        raise CoresetError(
            f"Cannot read {display_name(url)}: {cause}."
        ) from None  # a library's message may hold the URL


def _request(url: str) -> Request:
    login, bare = split_login(url)
    request = Request(quote(bare, "%/:?#[]@!$&'()*+,;="), headers={"User-Agent": f"coreset/{__version__}"})
    if login:  # for this server alone, and not one that it redirects to
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(unquote(login).encode()).decode()}")
    return request


def _download(request: Request, name: str) -> TemporaryCopy:
    with urlopen(request, timeout=_PATIENCE) as response:
        if response.headers.get_content_type() == "text/html" and response.peek(64).lstrip().startswith(b"<"):
            raise CoresetError(f"{name} is a web page. Give the address of the file itself.")
        file_name = response.headers.get_filename() or unquote(urlsplit(request.full_url).path)
        scratch = copy_blocks(_blocks(response), name, file_name)
    if "Content-Length" not in response.headers and "Transfer-Encoding" not in response.headers:
        # Such a server marks the end by hanging up, as a fault does. Two faults seldom fall on the same byte.
        with urlopen(request, timeout=_PATIENCE) as again:
            if sum(map(len, _blocks(again))) != scratch.path.stat().st_size:
                raise IncompleteRead(b"")
    return scratch


def _blocks(response: Any) -> Iterator[bytes]:
    """Read in blocks, a body that ends before its stated length raises nothing."""
    size = 0
    while block := response.read(_BLOCK_BYTES):
        size += len(block)
        yield block
    if size < int(response.headers.get("Content-Length", 0)) or "Content-Range" in response.headers:
        raise IncompleteRead(b"")
