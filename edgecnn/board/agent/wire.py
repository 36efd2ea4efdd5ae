"""Messages on a pipe: a line of JSON, then the blocks of bytes whose sizes it gives."""

import json
from typing import IO, Any, Dict, List, Sequence, Tuple

Header = Dict[str, Any]
Message = Tuple[Header, List[bytes]]

# Whatever a login script prints comes before this line.
GREETING = b"edgecnn agent 1\n"


def send(stream: IO[bytes], header: Header, blobs: Sequence[bytes] = ()) -> None:
    stream.write(json.dumps(dict(header, sizes=[len(blob) for blob in blobs])).encode() + b"\n")
    for blob in blobs:
        stream.write(blob)
    stream.flush()


def receive(stream: IO[bytes]) -> Message:
    """Raises EOFError when the other end has gone, even in the middle of a message."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    header = json.loads(line.decode())
    sizes = header.pop("sizes")
    blobs = [stream.read(size) for size in sizes]
    if [len(blob) for blob in blobs] != sizes:
        raise EOFError
    return header, blobs
