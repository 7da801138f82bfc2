"""`exitgate attach`, on a process with a network namespace of its own and nothing in it."""

import subprocess

import pytest

from harness import TOKEN, both_users, eventually, output
from lab import network

POLICY = "{allow: [a.test], secrets: {KEY: {from: {env: REAL}, hosts: [a.test]}}}"


@pytest.fixture
def container(gate):
    gate.write("resolv.conf", "nameserver 127.0.0.1\n")
    script = "mount --bind resolv.conf /etc/resolv.conf && echo started && exec sh"
    process = gate.spawn("unshare", "--map-root-user", "--net", "--mount", "sh", "-c", script)
    assert process.stdout.readline() == "started\n"
    return process


def succeeds(container, command):
    container.stdin.write(f"{command} >&2; echo $?\n")
    container.stdin.flush()
    return container.stdout.readline() == "0\n"


def attach(gate, container):
    gate.environment["REAL"] = TOKEN
    gate.settings["audit"] = {"file": str(gate.record)}
    policy = gate.write("policy.yaml", POLICY)
    process = gate.spawn(gate.binary, "attach", "-c", gate.config(), "-p", policy, container.pid)
    eventually(lambda: "ready" in process.errors.read_text() or process.poll() is not None)
    return process


@both_users
def test_a_container_with_no_network_gets_the_capture_of_run(gate, container, origin):
    fetch = 'curl -sf -H "x-api-key: $KEY" https://a.test/'
    assert not succeeds(container, fetch)
    gateway = attach(gate, container)
    exports = output(gate.manage("sandbox", "env", "attached"))
    assert "proxy" not in exports.lower() and succeeds(container, exports + fetch)
    assert origin.requests[0].headers["x-api-key"] == TOKEN
    for host in ("b.test", network.PRIVATE_V4, network.METADATA[0]):
        assert not succeeds(container, f"curl -sf {host}")
    assert gate.recorded(type="packet", reason="metadata_address")
    output(gate.manage("grant", "attached", network.PRIVATE_V4, "--for", "1h"))

    gateway.kill()
    gateway.wait()
    eventually(lambda: not succeeds(container, fetch))
    gateway = attach(gate, container)
    assert succeeds(container, fetch) and succeeds(container, f"curl -sf {network.PRIVATE_V4}")
    assert origin.requests[-2].headers["x-api-key"] == TOKEN
    container.stdin.close()
    assert gateway.wait(10) == 0


def test_a_container_with_a_way_out_is_refused(gate, container):
    pair = f"link add ours type veth peer theirs netns {container.pid}"
    subprocess.run(["ip", *pair.split()], check=True)
    gateway = attach(gate, container)
    assert gateway.wait() == 2 and "has the interface theirs" in gateway.errors.read_text()
    subprocess.run(["ip", "link", "delete", "ours"], check=True)
    assert attach(gate, container).poll() is None


def test_the_gateways_own_network_is_refused(gate):
    gateway = attach(gate, gate.spawn("cat"))
    assert gateway.wait() == 2 and "shares this network" in gateway.errors.read_text()
