"""The record's chain as docs/chain.md describes it, and ways to fill and check a record."""

import hashlib
import json
import re
import socket

import dns.message
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from gateways import STUB

LINE = re.compile(rb'((\{"v":1,"seq":\d+,.*),"chain":"([0-9a-f]{32})")(?:,"sig":"(\w{128})")?\}')


def half(data):
    return hashlib.sha256(data).digest()[:16]


def check(lines, public_pem):
    """Verifies a whole chain without exitgate. Returns how many lines are signed."""
    pinned = serialization.load_pem_public_key(public_pem)
    before, signed = bytes(32), 0
    for number, line in enumerate(lines, 1):
        message, body, chain, signature = LINE.fullmatch(line).groups()
        record = json.loads(line)
        assert record["seq"] == number and chain.decode() == half(before + half(body)).hex()
        before = bytes.fromhex(chain.decode()) + half(body)
        assert ("key" in record) == bool(signature)
        if signature:
            for key in pinned, Ed25519PublicKey.from_public_bytes(bytes.fromhex(record["key"])):
                key.verify(bytes.fromhex(record["sig"]), message)
            signed += 1
    return signed


def rehash(lines, key=None, strip=False):
    """What a forger can do: every hash anew, with the old signatures, their own, or none."""
    before, forged = bytes(32), []
    for line in lines:
        _, body, _, signature = LINE.fullmatch(line).groups()
        if signature and (key or strip):
            body = body[: body.rindex(b',"key":"')]
        if signature and key:
            raw = serialization.Encoding.Raw, serialization.PublicFormat.Raw
            body += b',"key":"%s"' % key.public_key().public_bytes(*raw).hex().encode()
        before = half(before + half(body)) + half(body)
        line = body + b',"chain":"%s"' % before[:16].hex().encode()
        if signature and not strip:
            line += b',"sig":"%s"' % (key.sign(line).hex().encode() if key else signature)
        forged.append(line + b"}")
    return forged


def join(lines):
    return b"".join(line + b"\n" for line in lines)


def public_key(gate):
    return gate.home / "state/log.pub"


def verify(gate, *paths, pinned=True):
    flags = ["--key", public_key(gate)] if pinned else []
    done = gate.exitgate("log", "verify", "--json", *flags, *(paths or [gate.record]))
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["intact"] else 1)
    return result


def assert_sealed(gate, *paths):
    result = verify(gate, *paths)
    assert result["intact"] and (result["first_seq"], result["unsigned"]) == (1, 0), result
    return result


def refuse(relay, count, tag="n"):
    """Makes that many records, each of another name."""
    with relay.socket(kind=socket.SOCK_DGRAM) as udp:
        udp.connect(STUB)
        query = dns.message.make_query(f"{tag}000000.test", "A").to_wire()
        for first in range(0, count, 50):
            numbers = range(first, min(first + 50, count))
            for number in numbers:
                udp.send(query[:12] + query[12:].replace(b"000000", b"%06d" % number))
            assert all(udp.recv(512) for _ in numbers)


def leave_unsigned(gate, relay):
    """Sends records one by one until the gateway no longer signs each."""
    for _ in range(100):
        name = f"u{len(gate.records())}.test"
        relay.resolve(name)
        if "sig" not in gate.recorded(host=name):
            return
    raise AssertionError("every line is signed")
