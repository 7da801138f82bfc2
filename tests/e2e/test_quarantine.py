"""A sandbox that stops itself, and who gets to hear of a finding."""

import json
import signal
import stat
import threading

import pytest

from gateways import start
from harness import TOKEN, both_users, eventually, output
from lab import network
from wire import echo

POLICY = """
allow: [a.test, "a.test:9000"]
secrets: {KEY: {from: {env: KEY}, hosts: [a.test]}}
detect: {internal_probe: quarantine}
"""


@pytest.mark.parametrize("cause", ["internal_probe", "operator"])
def test_quarantine_cuts_and_refuses_all_until_release(gate, origin, tcp_server, cause):
    gate.environment["KEY"] = TOKEN
    tcp_server(echo)
    relay = start(gate, "connect", POLICY)
    mask = relay.environment["KEY"]
    with relay.connect("a.test", 9000) as tunnel, relay.https("a.test") as client:
        tunnel.sendall(b"1")
        assert tunnel.recv(1) == b"1" and client.get(X_Api_Key=mask).status == 200
        if cause == "operator":
            assert output(gate.manage("sandbox", "quarantine", "box")) == "box\tquarantined\n"
        else:
            assert not relay.reaches(network.PRIVATE_V4)
        with pytest.raises(OSError):
            tunnel.recv(1)
        with pytest.raises(OSError):
            client.get(X_Api_Key=mask)
    assert not relay.reaches("a.test") and relay.resolve("a.test") == []
    by = gate.recorded(type="admin", action="quarantine")["by"]
    assert by == ("uid:0" if cause == "operator" else cause)

    eventually(lambda: "quarantined" in gate.manage("sandbox", "ls").stdout)
    relay.process.send_signal(signal.SIGKILL)
    relay.process.wait()
    relay = start(gate, "connect", POLICY)
    assert not relay.reaches("a.test") and len(origin.requests) == 1

    assert (
        json.loads(output(gate.manage("sandbox", "release", "box", "--json")))["quarantined"]
        is False
    )
    with relay.https("a.test") as client:
        client.get(X_Api_Key=relay.environment["KEY"])
    assert origin.requests[1].headers["x-api-key"] == TOKEN
    assert gate.recorded(type="admin", action="release", by="uid:0")


@both_users
def test_under_run_quarantine_stops_the_command(gate, origin):
    gate.environment["KEY"] = TOKEN
    script = f"curl -s a.test; (trap '' TERM; curl {network.METADATA[0]}; sleep 20); echo went on"
    done = gate.run(script, policy=POLICY, timeout=10)
    assert done.stdout == "hello from a.test\n" and done.returncode == 137
    assert "in quarantine for internal_probe" in done.stderr
    assert gate.recorded(type="admin", action="quarantine")


def test_the_control_socket_is_its_owners_and_explains_itself(gate):
    assert "is `exitgate serve` running" in gate.manage("sandbox", "ls").stderr
    start(gate, "connect", "", control="control.sock")
    assert stat.S_IMODE((gate.home / "control.sock").stat().st_mode) == 0o600
    done = gate.manage("sandbox", "release", "nobody")
    assert done.returncode == 2 and "no sandbox named `nobody`" in done.stderr


def test_findings_go_to_a_command(gate):
    gate.settings["findings"] = {"command": "cat >>alerts"}
    gate.run(f"curl a.test; curl b.test; curl {network.METADATA[0]}", "--allow a.test")
    alerts = [json.loads(line) for line in (gate.home / "alerts").read_text().splitlines()]
    assert alerts == gate.records(reason="metadata_address") != []


def test_findings_go_to_a_webhook_that_holds_nothing_up(gate, origin):
    answer = threading.Event()
    origin.handlers["/hook"] = lambda request: (request.read(), answer.wait(20), request.reply())
    gate.environment["HOOK"] = "Bearer hook-token"
    hook = {"url": f"https://{network.ORIGIN_V4}/hook", "authorization": {"env": "HOOK"}}
    relay = start(gate, "connect", "allow: [a.test]", findings={"webhook": hook})
    assert not relay.reaches(network.PRIVATE_V4)
    first = eventually(lambda: [one for one in origin.requests if one.body])[0]
    assert relay.reaches("a.test") and not relay.reaches(network.METADATA[0])
    answer.set()
    assert first.headers["authorization"] == "Bearer hook-token"
    assert json.loads(first.body) == {"findings": gate.records(reason="private_address")}
    eventually(lambda: any(b"metadata_address" in one.body for one in origin.requests))


def test_a_failing_command_is_a_warning(gate):
    gate.settings["findings"] = {"command": "echo no room >&2; exit 3"}
    done = gate.run(f"curl {network.METADATA[0]}; curl -s a.test", "--allow a.test")
    assert output(done) and "only in the record" in done.stderr and "no room" in done.stderr
