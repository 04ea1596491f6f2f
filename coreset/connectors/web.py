"""Downloading one file from a web server, through urllib3. A download that is not complete is an error."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from http import HTTPStatus
from http.client import HTTPException
from itertools import chain
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, ProtocolError

from coreset import __version__
from coreset.errors import CoresetError
from coreset.io.files import incomplete_download_error
from coreset.io.paths import display_name, scheme_of, split_login, summarize_error
from coreset.runtime.storage import TemporaryCopy, copy_blocks

_BLOCK_BYTES = 1 << 20  # The body is read this much at a time.
_TIMEOUT_SECONDS = 60  # A server that is silent for this long has failed.
_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="  # These stay as they are when a URL's spaces and accents are escaped.
# Redirects are followed, and urllib3 sends the login to no other server. A server that says it is busy is asked again,
# after the time that it names or else after a growing pause. A request that fails in any other way is not repeated.
_RETRY_POLICY = urllib3.Retry(
    total=None,
    connect=False,
    read=False,
    other=0,
    redirect=10,
    status=4,
    status_forcelist=(429, 502, 503, 504),
    backoff_factor=0.5,
    retry_after_max=_TIMEOUT_SECONDS,
    raise_on_redirect=False,
    raise_on_status=False,
)


def download_file(url: str) -> TemporaryCopy:
    """Download an http:// or https:// URL to a temporary file."""
    name = display_name(url)
    # No error is chained to ours, because a library's message may hold the URL's password or token.
    try:
        return _download(url, name)
    except CoresetError:
        raise
    except ProtocolError:
        raise incomplete_download_error(name) from None
    except (HTTPError, HTTPException, OSError, ValueError) as error:
        raise CoresetError(f"Cannot read {name}: {summarize_error(_root_cause(error), url)}.") from None


def _download(url: str, name: str) -> TemporaryCopy:
    with _get(url, name) as response:
        headers = Message()  # This class parses the parameters in Content-Type and Content-Disposition.
        for key, value in response.headers.items():
            headers[key] = value
        blocks = response.stream(_BLOCK_BYTES, decode_content=False)
        first_block = next(blocks, b"")
        if headers.get_content_type() == "text/html" and first_block.lstrip().startswith(b"<"):
            raise CoresetError(f"{name} is a web page. Give the address of the file itself.")
        file_name = headers.get_filename() or unquote(urlsplit(name).path)
        copy = copy_blocks(chain([first_block], blocks), name, file_name)
    if "Content-Length" not in headers and "Transfer-Encoding" not in headers:
        # Such a server marks the end of the file by hanging up, which looks the same as a broken connection.
        # So the file is fetched again, since two failures would rarely happen at the same byte.
        with _get(url, name) as response:
            size = sum(map(len, response.stream(_BLOCK_BYTES, decode_content=False)))
        if size != copy.path.stat().st_size:
            raise incomplete_download_error(name)
    return copy


@contextmanager
def _get(url: str, name: str) -> Iterator[urllib3.BaseHTTPResponse]:
    """Provide a successful response, with its body unread. urllib3 checks the body against its stated length."""
    login, bare_url = split_login(url)
    headers = {"User-Agent": f"coreset/{__version__}"}
    if login:
        headers["Authorization"] = _basic_authorization(login)
    with _connection_pool(bare_url) as pool:
        response = pool.request(
            "GET",
            quote(bare_url, _URL_PUNCTUATION),
            headers=headers,
            retries=_RETRY_POLICY,
            timeout=_TIMEOUT_SECONDS,
            preload_content=False,
        )
        try:
            if not 200 <= response.status < 300:
                raise CoresetError(f"Cannot read {name}: the server answered {response.status} {response.reason}.")
            if _is_partial(response):
                raise incomplete_download_error(name)
            yield response
        finally:
            response.close()


def _is_partial(response: urllib3.BaseHTTPResponse) -> bool:
    """Return whether the response holds only a part of the file. Some servers state a range even for all of it."""
    stated = re.fullmatch(r"bytes[ =](\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", "").strip())
    if not stated:
        return response.status == HTTPStatus.PARTIAL_CONTENT
    first, last, total = map(int, stated.groups())
    return first > 0 or last + 1 < total or response.length_remaining not in (None, total)


def _connection_pool(url: str) -> urllib3.PoolManager:
    """Return a pool that goes through the proxy which the environment sets for this URL, if there is one."""
    proxy = getproxies().get(scheme_of(url))
    if not proxy or proxy_bypass(urlsplit(url).netloc):
        return urllib3.PoolManager()
    login, proxy_url = split_login(proxy if "://" in proxy else f"http://{proxy}")
    proxy_headers = {"Proxy-Authorization": _basic_authorization(login)} if login else None
    return urllib3.ProxyManager(proxy_url, proxy_headers=proxy_headers)


def _basic_authorization(login: str) -> str:
    """Return the header's value for a URL's percent-encoded "user:password"."""
    return f"Basic {base64.b64encode(unquote(login).encode()).decode()}"


def _root_cause(error: BaseException) -> BaseException:
    """Return the system's own error, such as a refused connection, from within urllib3's wrappers."""
    while True:
        wrapped = error.__cause__ or next((part for part in error.args if isinstance(part, BaseException)), None)
        if wrapped is None:
            return error
        error = wrapped
