"""HTTP/1.1 as a test speaks it: bytes go out as written, and h11 reads what comes back."""

import dataclasses

import h11


def read_exactly(peer, size):
    data = b""
    while len(data) < size:
        piece = peer.recv(size - len(data))
        if not piece:
            raise ConnectionError(f"closed after {data!r}")
        data += piece
    return data


def read_to_end(peer):
    return b"".join(iter(lambda: peer.recv(1 << 16), b""))


def echo(peer):
    while data := peer.recv(1 << 16):
        peer.sendall(data)


def fields_of(event):
    return {name.decode(): value.decode("latin-1") for name, value in event.headers}


@dataclasses.dataclass
class Response:
    status: int
    phrase: str
    headers: dict
    body: bytes = b""
    trailers: dict = dataclasses.field(default_factory=dict)

    @property
    def text(self):
        return self.body.decode()


class Client:
    def __init__(self, peer, host, port=80, default_port=80):
        self.peer = peer
        self.authority = f"[{host}]" if ":" in host else host
        self.authority += "" if port == default_port else f":{port}"
        self.unread = b""
        self.parser = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.peer.close()

    def send(self, method="GET", target="/", headers=None, body=b""):
        fields = {"Host": self.authority, **(headers or {})}
        if body and "Transfer-Encoding" not in fields:
            fields["Content-Length"] = len(body)
        lines = [f"{method} {target} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
        self.peer.sendall("\r\n".join(lines).encode("latin-1") + body)

    def _event(self):
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            self.parser.receive_data(self.peer.recv(1 << 18))
        return event

    def head(self, method="GET"):
        """Reads the next head, which may be an interim one."""
        if not self.parser:
            self.parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=1 << 20)
            headers = [("Host", "x"), ("Upgrade", "websocket")]
            self.parser.send(h11.Request(method=method, target="/", headers=headers))
            if self.unread:
                self.parser.receive_data(self.unread)
        event = self._event()
        self.response = Response(event.status_code, event.reason.decode(), fields_of(event))
        return self.response

    def pieces(self):
        while isinstance(event := self._event(), h11.Data):
            yield bytes(event.data)
        self.response.trailers = fields_of(event)
        self.unread, self.parser = self.parser.trailing_data[0], None

    def read(self, method="GET"):
        while self.head(method).status < 200:
            continue
        self.response.body = b"".join(self.pieces())
        return self.response

    def request(self, method="GET", target="/", headers=None, body=b""):
        self.send(method, target, headers, body)
        return self.read(method)

    def get(self, target="/", **headers):
        return self.request("GET", target, {k.replace("_", "-"): v for k, v in headers.items()})

    def raw(self, data):
        self.peer.sendall(data)
        return self.read()
