"""The sandbox holds a mask, and only the named hosts get the real value."""

import base64

import pytest

from harness import TOKEN, both_users, output
from lab import pki
from lab.git import GitServer

POLICY = """
allow: [api.test, api.test:8443, second.test, {host: other.test, inspect: true}]
secrets:
  KEY: {from: {env: REAL_KEY}, hosts: [api.test, second.test]}
"""


@pytest.fixture
def broker(gate, gateway):
    gate.environment["REAL_KEY"] = TOKEN
    return gateway(POLICY)


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@both_users
def test_git_clones_and_pushes_with_the_mask_as_its_password(gate, origin):
    server = origin.handlers["/acme/"] = GitServer(gate.home.parent / gate.home.name.upper(), TOKEN)
    server.create("acme/app")
    gate.environment["GH_TOKEN"] = TOKEN
    script = """set -e
        git clone -q https://me:$GH_TOKEN@git.example.test/acme/app; cd app
        head -c 3000000 /dev/urandom >data; git add data; git commit -qm second; git push -q
        curl -s -H "Authorization: Bearer $GH_TOKEN" https://example.test/elsewhere
        echo "mask $GH_TOKEN"; env; cat .git/config /proc/*/environ /proc/*/cmdline 2>&- || true
    """
    done = gate.run(script, "--allow example.test --secret GH_TOKEN@git.example.test")
    mask = output(done).split("mask ")[1].split()[0]
    assert server.git("acme/app", "log", "-1", "--format=%s") == "second"
    assert set(server.logins) == {f"me:{TOKEN}"}
    assert origin.requests[-1].headers["authorization"] == f"Bearer {mask}"
    assert TOKEN not in done.stdout + done.stderr + gate.record.read_text()
    assert gate.records(path="/acme/app/git-receive-pack", secrets=["GH_TOKEN"], status=200)


def test_the_mask_has_the_shape_of_the_real_value(broker):
    mask = broker.environment["KEY"]
    assert mask != TOKEN and len(mask) == len(TOKEN) and mask.startswith("ghp_")
    assert "REAL_KEY" not in broker.environment


def test_the_mask_is_swapped_in_credential_headers_and_nowhere_else(broker, origin):
    mask = broker.environment["KEY"]
    forms = [
        lambda value: ("authorization", f"Bearer {value}"),
        lambda value: ("authorization", basic("me", value)),
        lambda value: ("authorization", basic(value, "x-oauth-basic")),
        lambda value: ("x-api-key", value),
    ]
    for host in ("api.test", "second.test"):
        with broker.https(host) as client:
            for form in forms:
                headers = dict([form(mask), ("x-note", mask)])
                client.request("POST", f"/{mask}?q={mask}", headers, mask.encode())
                request = origin.requests[-1]
                assert form(TOKEN) in request.headers.items()
                assert request.headers["x-note"] == request.body.decode() == mask
                assert request.target == f"/{mask}?q={mask}"


def test_no_other_host_port_or_plain_http_gets_the_real_value(broker, origin):
    mask = broker.environment["KEY"]
    clients = [broker.https("other.test"), broker.https("api.test", 8443), broker.http("api.test")]
    for client in [*clients, broker.http("api.test", 443), broker.https("api.test")]:
        with client:
            assert client.get(x_api_key=mask).status == 200
    assert [request.headers["x-api-key"] for request in origin.requests] == [mask] * 4 + [TOKEN]


def test_trace_cannot_fetch_the_real_value_back(broker, origin):
    with broker.https("api.test") as client:
        client.request("TRACE", "/", {"Authorization": broker.environment["KEY"]})
    assert TOKEN.encode() not in origin.requests[0].head


@pytest.mark.parametrize("fault, cause", [("issuer", "issuer"), ("name", "hostname mismatch")])
def test_an_unverified_origin_is_a_502_and_gets_no_secret(gate, broker, world, fault, cause):
    authority = pki.Authority("stranger") if fault == "issuer" else world.authority
    name = "api.test" if fault == "issuer" else "else.test"
    world.origin.certificates["api.test"] = authority.server_context(name)
    with broker.https("api.test") as client:
        response = client.get(x_api_key=broker.environment["KEY"])
    assert response.status == 502 and cause in response.text and TOKEN not in response.text
    assert world.origin.requests == [] and gate.recorded(reason="upstream_tls")["secrets"] == []


@pytest.mark.parametrize(
    "contents, cause", [(None, "No such file"), ("\n", "empty"), (f"{TOKEN}\r\nX: 1", "control")]
)
def test_a_missing_or_broken_secret_stops_the_start(gate, contents, cause):
    if contents is not None:
        gate.write("../keys/token", "").write_text(contents)
    policy = "{allow: [a.test], secrets: {KEY: {from: {file: ../keys/token}, hosts: [a.test]}}}"
    done = gate.run("touch ran", policy=policy)
    assert done.returncode == 125 and "KEY" in done.stderr and cause in done.stderr
    assert TOKEN not in done.stderr and not (gate.work / "ran").exists()
