"""`exitgate doctor`. A test that spoils the machine does so in namespaces of its own."""

import json
import shutil

import pytest

from harness import both_users

HOOK = "type filter hook input priority 0;"


def checks_of(done):
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    return {check["name"]: (check["status"], check["detail"]) for check in report["checks"]}


def after(gate, script):
    """The checks in new namespaces, once the shell script has run there."""
    script += f" && exec {gate.binary} doctor --json"
    return checks_of(gate.execute("unshare", "--map-root-user", "--net", "sh", "-c", script))


@both_users
def test_a_sound_machine_has_no_problem(gate, user):
    done = gate.exitgate("doctor", "-c", gate.config(), "--json")
    checks = checks_of(done)
    assert done.returncode == 0, done.stdout
    for name in "config kernel namespaces nftables router roots helper state".split():
        assert checks[name][0] == "ok"
    assert checks["net_admin"][0] == ("ok" if user == "root" else "note")
    assert not (gate.home / "state").exists()
    assert "exitgate" not in gate.execute("nft", "list", "tables").stdout


@pytest.mark.parametrize("user", ["unprivileged"])
@pytest.mark.parametrize(
    "identity, settings, status",
    [
        ({"listen": "127.0.0.1:3129"}, {}, "note"),
        ({"listen": "127.0.0.1:3129"}, {"worker_user": 900}, "problem"),
        ({"interface": "tap0"}, {}, "problem"),
        ({"uid": 1000}, {}, "problem"),
    ],
)
def test_the_gateway_file_says_whether_the_firewall_is_needed(gate, identity, settings, status):
    gate.settings.update(settings, sandboxes={"box": {"policy": "box.yaml", **identity}})
    done = gate.exitgate("doctor", "-c", gate.config(), "--json")
    assert checks_of(done)["net_admin"][0] == status
    assert done.returncode == (status == "problem")


def test_blocked_user_namespaces_are_named(gate):
    status, detail = after(gate, "echo 0 > /proc/sys/user/max_user_namespaces")["namespaces"]
    assert status == "problem" and "user.max_user_namespaces is 0" in detail


@pytest.mark.parametrize(
    "chain, drops",
    [
        ("policy drop; }", True),
        ("ct state established accept; counter reject; }", True),
        ("drop; ct status dnat accept; }", True),
        ("policy drop; iifname != lo accept; ct status snat accept; }", True),
        ("policy drop; ct status dnat accept; }", False),
        ("tcp dport 23 drop; }", False),
    ],
)
def test_a_table_that_would_eat_captured_traffic_is_named(gate, chain, drops):
    rules = gate.write("rules.nft", f"table inet other {{ chain in {{ {HOOK} {chain}; }}\n")
    status, detail = after(gate, f"nft -f {rules}")["input_chains"]
    assert (status != "ok") == ("`inet other in`" in detail) == drops


@pytest.mark.skipif(not shutil.which("iptables-nft"), reason="needs iptables")
def test_the_remedy_for_iptables_is_recognised(gate):
    closed = "iptables-nft -A INPUT -j REJECT"
    assert "`ip filter INPUT`" in after(gate, closed)["input_chains"][1]
    remedy = "iptables-nft -I INPUT -m conntrack --ctstate DNAT -j ACCEPT"
    assert after(gate, f"{closed} && {remedy}")["input_chains"][0] == "ok"


def test_few_descriptors_and_no_ipv6_are_notes(gate):
    checks = after(gate, "ulimit -n 512 && echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6")
    assert checks["descriptors"][0] == checks["ipv6"][0] == "note"


def test_a_missing_helper_and_missing_roots_are_problems(gate):
    alone = shutil.copy(gate.binary, gate.work)
    gate.environment["SSL_CERT_FILE"] = str(gate.write("empty.pem", ""))
    done = gate.execute(alone, "doctor")
    assert done.returncode == 1
    problems = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("problem")]
    assert problems == ["roots", "helper"]


def test_a_bad_gateway_file_or_state_folder_is_a_problem(gate):
    bad = gate.write("bad.yaml", "stat: here\n")
    status, detail = checks_of(gate.exitgate("doctor", "-c", bad, "--json"))["config"]
    assert status == "problem" and "bad.yaml:1:1" in detail

    gate.settings["state"] = f"{bad}/state"
    status, detail = checks_of(gate.exitgate("doctor", "-c", gate.config(), "--json"))["state"]
    assert status == "problem" and "Not a directory" in detail
