"""`run --publish`: the host reaches a server inside."""

import concurrent.futures
import os
import socket

import pytest

from harness import PYTHON, both_users
from lab import network
from wire import Client

SERVER = f"{PYTHON} -u -m http.server --bind %s 3000 2>/dev/null"


def fetch(target, port=3000, address="127.0.0.1"):
    with Client(socket.create_connection((address, port), 20), "localhost") as client:
        return client.get(target).body


@both_users
@pytest.mark.parametrize("inside", ["127.0.0.1", "::1", "0.0.0.0"])
def test_the_host_reaches_a_published_port_and_no_other(gate, inside):
    content = os.urandom(1 << 20)
    (gate.work / "page").write_bytes(content)
    process = gate.start_run(SERVER % inside, "--name web --publish 3000 --publish 8000:3000")
    assert "Serving" in process.stdout.readline()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fetch, ["/page"] * 20, [3000, 8000] * 10)) == {content}
    with pytest.raises(ConnectionRefusedError):
        fetch("/page", 3000, network.GATEWAY_V4)
    closed = gate.recorded(type="close", via="publish", rule="--publish", port=3000, sandbox="web")
    assert closed["bytes_out"] > len(content)


def test_nothing_is_published_unless_asked(gate):
    assert "Serving" in gate.start_run(SERVER % "0.0.0.0").stdout.readline()
    with pytest.raises(ConnectionRefusedError):
        fetch("/")


def test_another_address_may_be_named_and_a_missing_server_is_explained(gate):
    flags = f"--publish {network.GATEWAY_V4}:8000:3000"
    process = gate.start_run(f"echo; read -r _; exec {SERVER % '::'}", flags)
    process.stdout.readline()
    with pytest.raises(ConnectionError):
        fetch("/", 8000, network.GATEWAY_V4)
    assert gate.recorded(via="publish", reason="connect_failed")
    print(file=process.stdin, flush=True)
    assert "Serving" in process.stdout.readline()
    assert b"Directory listing" in fetch("/", 8000, network.GATEWAY_V4)


@pytest.mark.parametrize(
    "flags, problem",
    [
        ("--publish 0", "takes PORT"),
        ("--publish a.test:1:2", "takes PORT"),
        ("--publish 53", "the gateway's own"),
        ("--publish 3000 --publish 3000:3001", "Address already in use"),
        ("--publish 3000 --allow localhost:3000", "the host's localhost"),
    ],
)
def test_a_port_that_cannot_be_published_stops_the_start(gate, flags, problem):
    done = gate.run("echo ran", flags)
    assert (done.returncode, done.stdout) == (125, "") and problem in done.stderr
