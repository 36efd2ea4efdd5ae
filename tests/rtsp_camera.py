"""An RTSP camera on loopback. It agrees to UDP as well as TCP, but its UDP never arrives."""

import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress

_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
)


@contextmanager
def rtsp_camera(clip, sessions):
    """Gives its address. Each connection in turn is one of `sessions`: it may `refuse`, or send
    the H.264 file `clip` and then `drop`, or else stay silent."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for kind in sessions:
                with suppress(OSError), server.accept()[0] as connection:
                    if kind != "refuse":
                        _session(connection, clip, kind == "drop")

        threading.Thread(target=serve, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.getsockname()[1]}/main"


def _session(connection, clip, drop):
    request, interleaved = "", False
    with connection.makefile(encoding="latin-1") as lines:
        for line in lines:
            request += line
            if line.strip():
                continue
            headers = [re.search("CSeq: .*", request)[0], "Session: 1"]
            body = _DESCRIPTION if request.startswith("DESCRIBE") else ""
            if transport := re.search("Transport: .*", request):
                headers.append(transport[0])
                interleaved = "interleaved" in transport[0]
            reply = ["RTSP/1.0 200 OK", *headers, f"Content-Length: {len(body)}", "", body]
            connection.sendall("\r\n".join(reply).encode())
            if request.startswith("PLAY") and interleaved:
                connection.sendall(b"".join(_packets(clip)))
                if drop:
                    connection.shutdown(socket.SHUT_WR)
            request = ""


def _packets(clip):
    """RTP on channel 0, with one NAL unit in each packet. The clip has one slice in a frame."""
    frame = 0
    for number, unit in enumerate(clip.read_bytes().split(b"\0\0\1")[1:]):
        last = unit[0] & 31 in (1, 5)
        packet = struct.pack(">BBHII", 128, 96 + 128 * last, number, 3600 * frame + 1, 1)
        packet += unit.rstrip(b"\0")
        yield struct.pack(">cBH", b"$", 0, len(packet)) + packet
        frame += last
