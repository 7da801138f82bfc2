"""HTTP/2 as a test speaks it, on either side, with the h2 library."""

import contextlib
import queue
import select
import ssl
import threading

import h2.config
import h2.connection
import h2.events
import h2.exceptions

from wire import Response


class Reset(Exception):
    """The stream ended badly. The argument is its error code, or None if the connection did."""


class Stream:
    def __init__(self, link, number):
        self.link, self.number = link, number
        self.events = queue.Queue()
        self.trailers = {}
        self.reset_code = None

    def next_event(self):
        event = self.events.get(timeout=20)
        if event is None or isinstance(event, h2.events.StreamReset):
            raise Reset(event and event.error_code)
        return event

    def head(self):
        self.fields = self.next_event().headers
        self.headers = dict(self.fields)
        return self.headers

    def pieces(self):
        """The window opens only as these are taken."""
        while not isinstance(event := self.next_event(), h2.events.StreamEnded):
            if isinstance(event, h2.events.TrailersReceived):
                self.trailers = dict(event.headers)
                continue
            with self.link.acting() as engine:
                engine.acknowledge_received_data(event.flow_controlled_length, self.number)
            yield event.data

    def read(self):
        return b"".join(self.pieces())

    def response(self):
        while int(self.head()[":status"]) < 200:
            continue
        body = self.read()
        return Response(int(self.headers[":status"]), "", self.headers, body, self.trailers)

    def send_fields(self, fields, end=False):
        with self.link.acting() as engine:
            pairs = fields.items() if isinstance(fields, dict) else fields
            engine.send_headers(self.number, [(k, str(v)) for k, v in pairs], end)

    def send(self, data, end=False):
        data = memoryview(data)
        while data:
            with self.link.acting() as engine:
                while (room := engine.local_flow_control_window(self.number)) <= 0:
                    if self.reset_code is not None or self.link.over:
                        raise Reset(self.reset_code)
                    assert self.link.changed.wait(20), "the window stayed shut"
                for _ in range(16):
                    piece = data[: min(room, 16384)]
                    if piece:
                        engine.send_data(self.number, bytes(piece))
                    data, room = data[len(piece) :], room - len(piece)
        if end:
            with self.link.acting() as engine:
                engine.end_stream(self.number)

    def reply(self, body=b"", status=200, headers=None):
        self.send_fields({":status": status, **(headers or {})}, not body)
        if body:
            self.send(body, True)

    def reset(self, code):
        with self.link.acting() as engine:
            engine.reset_stream(self.number, code)


class Link:
    """One connection. With `serve`, it is the server, and calls that for each stream."""

    def __init__(self, peer, authority=None, serve=None):
        assert peer.selected_alpn_protocol() == "h2"
        self.peer, self.authority, self.serve = peer, authority, serve
        settings = h2.config.H2Configuration(
            client_side=not serve,
            header_encoding="latin-1",
            validate_outbound_headers=False,
            normalize_outbound_headers=False,
            normalize_inbound_headers=False,
        )
        self.engine = h2.connection.H2Connection(settings)
        self.changed = threading.Condition()
        self.streams = {}
        self.over = False
        self.goodbye = None
        with self.acting() as engine:
            engine.initiate_connection()
            engine.increment_flow_control_window(1 << 30)
        if not serve:
            self.reader = threading.Thread(target=self.run, daemon=True)
            self.reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.over = True
        self.reader.join()
        self.peer.close()

    @contextlib.contextmanager
    def acting(self):
        with self.changed:
            yield self.engine
            self.peer.settimeout(20)
            with contextlib.suppress(OSError):
                self.peer.sendall(self.engine.data_to_send())

    def _receive(self):
        self.peer.settimeout(0)
        try:
            data = self.peer.recv(1 << 16)
        except ssl.SSLWantReadError:
            return
        self.over |= not data
        for event in self.engine.receive_data(data):
            if isinstance(event, h2.events.ConnectionTerminated):
                self.goodbye = event.error_code
            if isinstance(event, h2.events.RequestReceived):
                stream = self.streams[event.stream_id] = Stream(self, event.stream_id)
                threading.Thread(target=self._serve, args=(stream,), daemon=True).start()
            stream = self.streams.get(getattr(event, "stream_id", None))
            if stream and isinstance(event, h2.events.StreamReset):
                stream.reset_code = event.error_code
            if stream and not isinstance(event, h2.events.WindowUpdated):
                stream.events.put(event)
        self.changed.notify_all()

    def _serve(self, stream):
        with contextlib.suppress(Reset, h2.exceptions.ProtocolError):
            self.serve(stream)

    def run(self):
        with contextlib.suppress(OSError, h2.exceptions.ProtocolError):
            while not self.over:
                if select.select([self.peer], [], [], 0.005)[0]:
                    with self.acting():
                        self._receive()
        self.over = True
        for stream in list(self.streams.values()):
            stream.events.put(None)

    def open(self, method="GET", target="/", headers=None, end=True):
        pseudo = {":method": method, ":scheme": "https", ":authority": self.authority}
        extra = headers if isinstance(headers, list) else []
        fields = {**pseudo, ":path": target, **({} if extra else headers or {})}
        with self.changed:
            stream = Stream(self, self.engine.get_next_available_stream_id())
            self.streams[stream.number] = stream
            if self.over:
                stream.events.put(None)
            stream.send_fields([*fields.items(), *extra], end)
        return stream

    def request(self, method="GET", target="/", headers=None, body=b""):
        """The same as wire.Client's."""
        fields = {name.lower(): value for name, value in (headers or {}).items()}
        stream = self.open(method, target, fields, end=not body)
        if body:
            with contextlib.suppress(Reset, h2.exceptions.StreamClosedError):
                stream.send(body, True)
        return stream.response()

    def get(self, target="/", **headers):
        return self.request("GET", target, {k.replace("_", "-"): v for k, v in headers.items()})


class Http2Origin:
    """Speaks only HTTP/2. It greets, unless one of `handlers` has the request's path."""

    def __init__(self, authority):
        self.context = authority.server_context("a.test", "b.test", "api.test")
        self.context.set_alpn_protocols(["h2"])
        self.handlers, self.requests, self.links = {}, [], []

    def __call__(self, peer):
        with self.context.wrap_socket(peer, server_side=True) as tls:
            self.links.append(link := Link(tls, serve=self._answer))
            link.run()

    def _answer(self, stream):
        handler = self.handlers.get(stream.head()[":path"].partition("?")[0])
        self.requests.append(stream)
        if handler:
            handler(stream)
        else:
            stream.body = stream.read()
            stream.reply(f"hello from {stream.headers[':authority']}\n".encode())
