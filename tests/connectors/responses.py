"""Raw HTTP responses for the `web` fixture to send."""

CSV = b"n,half\n" + b"".join(b"%d,%.1f\n" % (number, number / 2) for number in range(50))
TRUNCATED_CSV = CSV[: CSV.index(b"30,")]  # It ends with a whole line, so only its length gives it away.


def response(body, *headers):
    return b"\r\n".join([b"HTTP/1.1 200 OK", b"Connection: close", *map(str.encode, headers), b"", body])


def complete_response(body):
    return response(body, f"Content-Length: {len(body)}")


def chunked_response(body, end=b"0\r\n\r\n"):
    return response(b"%x\r\n%s\r\n%s" % (len(body), body, end), "Transfer-Encoding: chunked")
