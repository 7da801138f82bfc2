"""`exitgate run` stands in for its command, as `exec` would."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PYTHON, both_users, child_named, eventually, output

pytestmark = both_users


@pytest.mark.parametrize("status", [0, 1, 42, 255])
def test_it_exits_as_the_command_did(gate, status):
    assert gate.run(f"exit {status}").returncode == status


@pytest.mark.parametrize("name", ["TERM", "KILL", "INT", "USR1"])
def test_it_dies_of_the_signal_that_killed_the_command(gate, name):
    assert gate.run(f"kill -{name} $$").returncode == -signal.Signals["SIG" + name]


def test_a_missing_command_is_127_and_one_that_cannot_be_executed_is_126(gate):
    missing = gate.execute(*gate.run_words(), "no-such-program")
    assert (missing.returncode, missing.stdout) == (127, "")
    assert "no-such-program: command not found" in missing.stderr
    assert gate.execute(*gate.run_words(), gate.write("plain", "text")).returncode == 126


@pytest.mark.parametrize(
    "flags, policy, cause",
    [
        ("--alow x.test", None, "did you mean --allow"),
        ("--allow https://x.test/", None, "write `x.test`"),
        ("--secret UNSET@x.test", None, "UNSET"),
        ("-p absent.yaml", None, "absent.yaml"),
        ("", "alow: [x.test]", "policy.yaml:1:1"),
    ],
)
def test_bad_usage_is_125_and_runs_nothing(gate, flags, policy, cause):
    done = gate.run("touch ran", flags, policy)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr
    assert not (gate.work / "ran").exists()


def test_standard_streams_pass_untouched(gate):
    data = os.urandom(300_000)
    done = gate.run("curl -s http://no.test/; cat; echo own >&2", input=data, text=False)
    assert done.stdout == data
    assert b"own\n" in done.stderr


def test_a_stdio_server_answers_line_by_line_and_sees_the_end(gate):
    process = gate.start_run('while read -r line; do echo "got $line"; done; exit 7')
    for word in ("one", "two"):
        print(word, file=process.stdin, flush=True)
        assert process.stdout.readline() == f"got {word}\n"
    process.stdin.close()
    assert process.wait(10) == 7


def test_closing_stdout_is_seen_while_the_command_runs_on(gate):
    process = gate.start_run("exec >&-; cat >/dev/null")
    assert process.stdout.read() == ""
    assert process.poll() is None


def test_the_command_keeps_its_user_folder_and_umask_and_has_no_privileges(gate):
    script = "id -u; pwd; umask; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    assert output(gate.run(script, umask=0o027)) == output(
        gate.execute("sh", "-c", script, umask=0o027)
    )
    status = output(gate.run("grep -E 'CapPrm|CapEff|NoNewPrivs' /proc/self/status")).split()
    assert [int(value, 16) for value in status[1::2]] == [0, 0, 1]


def test_the_command_inherits_no_other_descriptor(gate):
    with open("/dev/null") as extra:
        listing = gate.run("ls /proc/$$/fd", pass_fds=[extra.fileno()])
    assert output(listing).split() == ["0", "1", "2"]


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP"])
def test_a_clean_up_handler_finishes_and_still_has_its_network(gate, name):
    clean_up = "sleep 0.2; curl -s https://a.test/; exit 3"
    script = f"trap '{clean_up}' {name}; echo ready; while :; do sleep 0.05; done"
    process = gate.start_run(script, "--allow a.test")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.Signals["SIG" + name])
    assert process.stdout.read() == "hello from a.test\n"
    assert process.wait(10) == 3


def test_a_signal_to_the_whole_group_arrives_once(gate):
    program = (
        "import os, signal, time\n"
        "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'interrupted\\n'))\n"
        "os.write(1, b'ready\\n')\n"
        "time.sleep(1)"
    )
    process = gate.spawn(*gate.run_words(), PYTHON, "-c", program, start_new_session=True)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.read() == "interrupted\n", process.errors.read_text()


def running(pattern):
    return subprocess.run(["pgrep", "-f", pattern], capture_output=True).returncode == 0


def test_nothing_is_left_behind(gate):
    def machine():
        rules = subprocess.check_output(["nft", "list", "ruleset"])
        return rules, Path("/proc/self/mountinfo").read_text(), sorted(gate.work.iterdir())

    before = machine()
    output(gate.run("setsid sleep 4242 & sleep 4242 & echo started"))
    assert not running("sleep 4242|exitgate-worker|sandbox-init")
    assert machine() == before


def test_killing_the_gateway_ends_the_sandbox(gate):
    process = gate.start_run("echo ready; sleep 4343")
    assert process.stdout.readline() == "ready\n"
    process.kill()
    eventually(lambda: not running("^sleep 4343|exitgate-worker|sandbox-init"))


def test_a_dead_worker_closes_the_network_and_says_so(gate):
    script = "curl -s https://a.test/; read -r _; curl -s https://a.test/ || echo closed"
    process = gate.start_run(script, "--allow a.test")
    assert process.stdout.readline() == "hello from a.test\n"
    os.kill(child_named(process.pid, "exitgate-worker"), signal.SIGKILL)
    eventually(lambda: "all traffic is stopped" in process.errors.read_text())
    assert process.communicate("\n", timeout=20)[0] == "closed\n"


@pytest.mark.parametrize("call", ["clone", "mount", "sendto"])
def test_without_isolation_the_command_does_not_run(gate, call):
    """A filter fails one step of the set-up, as AppArmor does on Ubuntu 24.04."""
    program = f"""
import errno, os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
new_user = [seccomp.Arg(0, seccomp.MASKED_EQ, 0x10000000, 0x10000000)]
rules.add_rule(seccomp.ERRNO(errno.EPERM), "{call}", *(new_user if "{call}" == "clone" else []))
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""
    done = gate.execute(PYTHON, "-c", program, *gate.run_words(), "touch", "ran")
    assert done.returncode == 126
    assert "the command was not run" in done.stderr
    assert "AppArmor" in done.stderr and "share/exitgate/apparmor" in done.stderr
    assert not (gate.work / "ran").exists()
