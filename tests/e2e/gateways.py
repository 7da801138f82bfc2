"""A running gateway, and the three ways in which a sandbox's connections reach it."""

import os
import re
import socket
import ssl
from pathlib import Path

import dns.message

from harness import child_named, children, eventually
from http2 import Link
from lab import network
from wire import Client, read_exactly

PATHS = ["transparent", "connect", "socks5"]
PROXY = ("127.0.0.1", 3128)
STUB = ("127.0.0.1", 53)


class Refused(Exception):
    """The gateway did not open the connection."""


def is_address(host):
    return ":" in host or host.replace(".", "").isdigit()


class Gateway:
    def __init__(self, gate, process, environment, bundle):
        self.gate = gate
        self.process = process
        self.environment = environment
        self.worker = child_named(process.pid, "exitgate-worker")
        self.ca = re.findall("-----BEGIN.*?END CERTIFICATE-----\n", bundle, re.DOTALL)[-1]

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        """A socket where the sandbox is."""
        made = socket.socket(family, kind)
        made.settimeout(20)
        return made

    def ask(self, name, kind="A", server=STUB, **options):
        with self.socket(kind=socket.SOCK_DGRAM) as udp:
            udp.sendto(dns.message.make_query(name, kind, **options).to_wire(), server)
            return dns.message.from_wire(udp.recv(65535))

    def resolve(self, name, kind="A"):
        return [item.to_text() for rrset in self.ask(name, kind).answer for item in rrset]

    def context(self, protocols=()):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.ca + self.gate.world.authority.pem.decode())
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        if protocols:
            context.set_alpn_protocols(protocols)
        return context

    def tls(self, host, port=443, name=None, protocols=()):
        return self.context(protocols).wrap_socket(
            self.connect(host, port), server_hostname=name or host, suppress_ragged_eofs=False
        )

    def https(self, host, port=443, name=None):
        return Client(self.tls(host, port, name), name or host, port, 443)

    def http2(self, host, port=443):
        authority = host if port == 443 else f"{host}:{port}"
        return Link(self.tls(host, port, protocols=["h2"]), authority)

    def http(self, host, port=80):
        return Client(self.connect(host, port), host, port, 80)

    def reaches(self, host, port=443):
        try:
            with self.https(host, port) as client:
                return client.get().status == 200
        except (Refused, OSError):
            return False

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.worker}/fd"))

    def peak_memory(self):
        """Of the worker, in MiB."""
        status = Path(f"/proc/{self.worker}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)


class Captured(Gateway):
    """`exitgate run`. The test's sockets are made in the sandbox's network namespace."""

    def __init__(self, gate, policy, flags=""):
        process = gate.start_run("echo started; exec cat", flags, policy)
        assert process.stdout.readline() == "started\n", process.errors.read_text()
        command = Path("/proc", str(children(child_named(process.pid, "sandbox-init"))[0]))
        variables = eventually(lambda: (command / "environ").read_text()).split("\0")[:-1]
        environment = dict(variable.split("=", 1) for variable in variables)
        bundle = Path(f"{command}/root{environment['SSL_CERT_FILE']}").read_text()
        super().__init__(gate, process, environment, bundle)
        self.namespace = command / "ns/net"

    def socket(self, *arguments, **options):
        with self.namespace.open() as namespace, self.gate.world.network.inside(namespace.fileno()):
            return super().socket(*arguments, **options)

    def connect(self, host, port):
        addresses = [host] if is_address(host) else self.resolve(host) or self.resolve(host, "AAAA")
        if not addresses:
            raise Refused("the name has no address")
        peer = self.socket(socket.AF_INET6 if ":" in addresses[0] else socket.AF_INET)
        try:
            peer.connect((addresses[0], port))
        except ConnectionError as error:
            peer.close()
            raise Refused(error)
        return peer


class Served(Gateway):
    """`exitgate serve`, with one sandbox that is known by its address."""

    def __init__(self, gate, policy):
        gate.write("../policy.yaml", policy)
        gate.settings["listen"] = {"proxy": "%s:%d" % PROXY, "dns": "%s:%d" % STUB}
        gate.settings["sandboxes"] = {"box": {"policy": "policy.yaml", "source": "127.0.0.1"}}
        process = gate.serve()
        environment = gate.sandbox_environment("box")
        super().__init__(gate, process, environment, Path(environment["SSL_CERT_FILE"]).read_text())

    def door(self):
        peer = self.socket()
        peer.connect(PROXY)
        return peer


class Connect(Served):
    def connect(self, host, port):
        peer = self.door()
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        peer.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += read_exactly(peer, 1)
        if not head.startswith(b"HTTP/1.1 200"):
            with peer:
                raise Refused((head + peer.recv(4096)).decode())
        return peer


class Socks(Served):
    def connect(self, host, port):
        if not is_address(host):
            target = bytes([3, len(host)]) + host.encode()
        elif ":" in host:
            target = b"\x04" + socket.inet_pton(socket.AF_INET6, host)
        else:
            target = b"\x01" + socket.inet_aton(host)
        peer = self.door()
        peer.sendall(b"\x05\x01\x00" + b"\x05\x01\x00" + target + port.to_bytes(2, "big"))
        reply = read_exactly(peer, 12)
        if reply[3] != 0:
            peer.close()
            raise Refused(f"SOCKS5 reply {reply[3]}")
        return peer


def start(gate, via, policy, flags="", **settings):
    gate.settings.update(settings)
    if via == "transparent":
        return Captured(gate, policy, flags)
    return {"connect": Connect, "socks5": Socks}[via](gate, policy)


INTERNAL_MOCKS = [network.PRIVATE_V4, network.PRIVATE_V6, *network.METADATA]
