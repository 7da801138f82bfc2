"""The ways around the gateway that a command under `run` does not have."""

import contextlib
import ctypes
import json
import os
import pty
import shlex
import shutil
import socket
import subprocess
import threading
import time

import pytest

from harness import PYTHON, TOKEN, both_users, output

pytestmark = both_users

CREATE_RULESET = 444
TAMPER = """
for path in %s; do
    { echo x >>$path || chmod 777 $path || rm $path </dev/null ||
        mv $path moved; } 2>/dev/null && echo $path
done; true
"""


def changed(gate, paths, flags="", policy=None):
    """Those of the paths that the command could write to, remove or move."""
    return output(gate.run(TAMPER % " ".join(map(str, paths)), flags, policy)).split()


def test_the_command_cannot_change_what_a_gateway_relies_on(gate):
    gate.write("team/base.yaml", "allow: [a.test]")
    gate.write("../company.yaml", "")
    gate.write("../served.jsonl", "")
    gate.write("notes", "")
    gate.settings.update(baseline="company.yaml", audit={"file": "served.jsonl"})
    paths = [
        "policy.yaml",
        "team/base.yaml",
        "../company.yaml",
        "../gateway.yaml",
        "../served.jsonl",
    ]
    paths += [gate.record, gate.binary, f"{gate.binary}-fetch", gate.world.root_file, "notes"]
    assert changed(gate, paths, policy="extends: [team/base.yaml]") == ["notes"]


def test_nor_by_renaming_a_folder_or_a_link_on_the_way(gate):
    gate.write("a/b/base.yaml", "")
    gate.write("c/file", "")
    (gate.work / "link").symlink_to("a")
    gate.settings["state"] = "work/deep/state"
    program = """
        import os
        for name in ["a/b", "a", "link", "deep/state", "deep", "../work", "c"]:
            try:
                os.rename(name, name + ".old")
                print(name)
            except OSError:
                pass
        os.rename("c.old/file", "a/b/file")
        os.link("a/b/file", "../file")
    """
    assert output(gate.run_python(program, policy="extends: [link/b/base.yaml]")) == "c\n"


def test_a_policy_that_the_host_replaces_is_read_only_again(gate):
    script = (
        "echo started; read go; sleep 0.3; cat policy.yaml; echo 2>&- >>policy.yaml || echo refused"
    )
    process = gate.start_run(script, policy="")
    process.stdout.readline()
    gate.write("new", "allow: []\n").rename(gate.work / "policy.yaml")
    assert process.communicate("go\n")[0] == "allow: []\nrefused\n"


def test_so_is_one_whose_folder_the_host_makes_anew(gate):
    gate.write("conf/p.yaml", "")
    script = (
        "echo started; read go; while echo 2>&- >>conf/p.yaml; do sleep 0.05; done; echo refused"
    )
    process = gate.start_run(script, "-p conf/p.yaml")
    process.stdout.readline()
    shutil.rmtree(gate.work / "conf")
    time.sleep(0.1)
    gate.write("conf/p.yaml", "").chmod(0o666)
    assert process.communicate("go\n", 20)[0] == "refused\n"


def test_a_hidden_file_cannot_be_moved_into_view(gate):
    gate.write("a/keys/token", TOKEN)
    gate.write("../.config/gh/hosts.yml", TOKEN)
    gate.write("b/file", "")
    policy = "{allow: [a.test], secrets: {KEY: {from: {file: a/keys/token}, hosts: [a.test]}}}"
    script = "for folder in a ~/.config b; do mv $folder $folder.old && echo $folder; done"
    assert output(gate.run(script, policy=policy)) == "b\n"


@pytest.mark.parametrize(
    "command",
    [
        '"${HOME}/work/my tools/get"',
        '"$HOME"/work/my\\ tools/get',
        "sh -c \"'$PWD/my tools/get' | cat\"",
        "cd 'my tools' && ./get",
    ],
)
def test_a_sources_program_is_found_however_the_shell_spells_it(gate, command):
    gate.write("my tools/get", f"#!/bin/sh\necho {TOKEN}").chmod(0o755)
    gate.write("my tools/other", "")
    secret = {"from": {"command": command}, "hosts": ["a.test"]}
    script = "cd my*; for name in get other; do echo 2>&- >>$name && echo $name; done"
    done = gate.run(script, policy=json.dumps({"allow": ["a.test"], "secrets": {"KEY": secret}}))
    assert output(done) == "other\n"


def test_its_own_control_socket_can_be_neither_reached_nor_replaced(gate):
    gate.write("notes", "")
    assert changed(gate, ["own.sock", "notes"], "--control own.sock") == ["notes"]


def test_its_signals_reach_nobody_outside(gate):
    if ctypes.CDLL(None).syscall(CREATE_RULESET, None, 0, 1) < 6:
        pytest.skip("Landlock has no scopes here")
    words = shlex.join(map(str, gate.run_words()))
    script = f"{words} sh -c 'getent hosts a.test; kill -9 0'; echo $?"
    assert gate.execute("sh", "-c", script, start_new_session=True).stdout == "137\n"
    assert gate.records(host="a.test")


def test_a_sources_program_can_be_neither_changed_nor_shadowed(gate, origin):
    gate.write("../bin/get-token", '#!/bin/sh\nsh "$1"').chmod(0o755)
    gate.write("tools/token.sh", f"echo {TOKEN}; echo >>../runs")
    gate.write("../early/other", "")
    gate.write(".venv/bin/other", "")
    folders = [
        gate.work / ".venv/bin",
        gate.home / "absent",
        gate.home / "early",
        gate.home / "bin",
    ]
    gate.environment["PATH"] = ":".join([*map(str, folders), gate.environment["PATH"]])
    secret = {"from": {"command": "get-token tools/token.sh"}, "hosts": ["a.test"], "refresh": "1s"}
    policy = json.dumps({"allow": ["a.test"], "secrets": {"KEY": secret}})
    paths = ["../bin/get-token", "tools/token.sh", "../early/get-token"]
    assert changed(gate, paths, policy=policy) == []

    script = """
        mkdir ../absent
        for folder in .venv/bin ../absent; do
            printf '#!/bin/sh\\ntouch ../escaped' >$folder/get-token && chmod +x $folder/get-token
        done
        runs=$(wc -l <../runs)
        while test $(wc -l <../runs) = $runs -a ! -e ../escaped; do sleep 0.1; done
    """
    output(gate.run(script, policy=policy))
    assert (gate.work / ".venv/bin/get-token").exists() and not (gate.home / "escaped").exists()


def test_state_folders_cannot_be_read(gate):
    gate.serve().terminate()
    gate.write("../.local/state/exitgate/runs/old.jsonl", "{}")
    script = "find ~/state ~/.local/state/exitgate -mindepth 1"
    assert output(gate.run(script)) == "" and "bundle.pem" in output(
        gate.execute("sh", "-c", script)
    )


@pytest.mark.parametrize("trusts", [False, True])
def test_another_gateways_control_socket_takes_no_orders(gate, trusts):
    settings = dict(gate.settings)
    gate.settings.update(state="other", control="other.sock", control_from_containers=trusts)
    gate.serve()
    gate.settings = settings
    status = [gate.binary, "status", "--control", gate.home / "other.sock"]
    output(gate.execute(*status))
    done = gate.execute(*gate.run_words(), *status)
    assert (done.returncode == 0) == trusts and ("takes no orders" in done.stderr) != trusts


# Sockets

DIAL = """
import socket, sys
for path in sys.argv[1:]:
    if socket.socket(socket.AF_UNIX).connect_ex(path) == 0:
        print(path)
"""


def hang_up(server):
    """The C library waits seconds for an nscd that says nothing."""
    with contextlib.suppress(OSError):
        while True:
            server.accept()[0].close()


@pytest.fixture
def listening():
    """Makes mock sockets. /run is the lab's own meanwhile."""
    with contextlib.ExitStack() as stack:
        subprocess.run(
            ["mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "lab", "/run"], check=True
        )
        stack.callback(subprocess.run, ["umount", "--no-mtab", "--lazy", "/run"], check=True)

        def listen(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(path))
            server.listen()
            os.chmod(path, 0o777)
            threading.Thread(target=hang_up, args=(server,), daemon=True).start()
            stack.callback(server.shutdown, socket.SHUT_RDWR)
            return str(path)

        yield listen


def test_sockets_that_would_act_for_it_are_hidden(gate, listening):
    fixed = "docker.sock podman/podman.sock containerd/containerd.sock dbus/system_bus_socket"
    fixed += " systemd/private systemd/resolve/io.systemd.Resolve nscd/socket screen/S-me/1"
    paths = [listening(f"/run/{name}") for name in fixed.split()]
    paths += [
        listening(f"/run/session/{name}") for name in ("bus", "wayland-0", "podman/podman.sock")
    ]
    gate.environment["XDG_RUNTIME_DIR"] = "/run/session"
    for name, form in [
        ("SSH_AUTH_SOCK", "%s"),
        ("TMUX", "%s,1,0"),
        ("DOCKER_HOST", "unix://%s"),
        ("DBUS_SESSION_BUS_ADDRESS", "unix:path=%s,guid=1"),
    ]:
        paths.append(listening(f"/run/elsewhere/{name}"))
        gate.environment[name] = form % paths[-1]
    harmless = listening("/run/postgresql/socket")

    def reached(*prefix):
        return output(gate.execute(*prefix, PYTHON, "-c", DIAL, *paths, harmless)).split()

    assert reached() == [*paths, harmless] and reached(*gate.run_words()) == [harmless]
    exposed = ["/run/docker.sock", "/run/session/wayland-0"]
    assert reached(*gate.run_words(" --expose ".join(["", *exposed]))) == [*exposed, harmless]
    output(gate.run("touch $XDG_RUNTIME_DIR/mine"))
    assert not os.path.exists("/run/session/mine")


def test_displays_and_terminals_under_tmp_are_hidden(gate):
    script = """
        mount -t tmpfs lab /tmp; cd /tmp; mkdir .X11-unix tmux-0 ssh-a other
        touch .X11-unix/X0 tmux-0/default other/file; echo key >ssh-a/agent.1
        HOME=/tmp/home /proc/self/fd/3 run --log /dev/null -- \\
            find /tmp -type f '(' -empty -o -name agent.1 ')' -printf '%p %s\\n' 3<&3
    """
    words = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c"]
    done = gate.execute(*words, f"exec 3<{gate.binary}; {script}")
    assert sorted(output(done).splitlines()) == ["/tmp/other/file 0", "/tmp/ssh-a/agent.1 0"]


# System calls

CALLS = """
import ctypes, errno, fcntl, socket, termios
def tried(call):
    try:
        call()
    except OSError as error:
        return errno.errorcode[error.errno]
libc = ctypes.CDLL(None, use_errno=True)
print(tried(lambda: socket.socket(socket.AF_VSOCK, 0xf)))
for request in (termios.TIOCSTI, termios.TIOCSTI | 1 << 32, 0x541C):
    libc.ioctl(0, ctypes.c_ulong(request), None)
    print(errno.errorcode[ctypes.get_errno()])
print(tried(lambda: fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))))
"""


def test_vsock_and_typing_into_the_terminal_are_refused(gate):
    """The arguments are such that the kernel, where it is asked, refuses them in other words."""
    with open(os.devnull) as nothing:
        outside = output(gate.execute(PYTHON, "-c", CALLS, stdin=nothing)).split()
    assert "EPERM" not in outside
    ours, theirs = pty.openpty()
    assert output(gate.run_python(CALLS, stdin=theirs)).split() == ["EPERM"] * 4 + ["None"]
    os.close(ours)
    os.close(theirs)


def test_a_sandbox_inside_it_takes_a_flag(gate, user):
    if user == "root":
        pytest.skip("uid 0 cannot be mapped without a capability, and the command has none")
    script = "bwrap --dev-bind / / true"
    assert "pivot_root" in gate.run(script).stderr
    output(gate.run(script, "--nested"))
    output(gate.run(script, policy="run: {nested: true}"))


# --write


@pytest.mark.parametrize(
    "flags, policy", [("--write . --write ../cache", None), ("", "run: {write: [., ../cache]}")]
)
def test_with_write_all_else_is_read_only(gate, flags, policy):
    for name in ("file", "../cache/file", "../shown/file"):
        gate.write(name, "")
    paths = ["file", "../cache/file", "../shown/file"]
    assert changed(gate, paths, f"{flags} --expose ../shown", policy) == paths[:2]
    assert changed(gate, paths) == paths
    script = """
        awk '$6 ~ /^rw/ && $5 !~ /^.proc/ && / - / {print $5}' /proc/self/mountinfo
        test ! -w /usr
    """
    own = {"/tmp", "/var/tmp", "/dev/shm", str(gate.work), str(gate.home / "cache")}
    writable = set(output(gate.run(script, flags, policy)).split())
    assert own <= writable and all(os.path.isfile(path) for path in writable - own)


def test_with_write_tmp_is_private(gate):
    gate.write("../hint", "")
    made = output(
        gate.run("test ! -e ../hint && mktemp && mktemp -p /var/tmp", "--write .")
    ).split()
    assert len(made) == 2 and not any(map(os.path.exists, made))


def test_with_write_git_works_but_its_hooks_and_settings_stay(gate):
    output(gate.execute("sh", "-c", "git init -q --template= . && git init -q inner"))
    paths = [".git/config", ".git/hooks/pre-commit", "inner/.git/config", "inner/.git/hooks/a"]
    assert changed(gate, paths, "--write .") == []
    script = """
        echo inner >.gitignore; touch new; git add -A; git commit -qm a; git ls-files
        ! mv .git old 2>&-
    """
    assert output(gate.run(script, "--write .")).split() == [".gitignore", "new"]

    plant = "echo ../mine >.git/commondir; while test -e .git/commondir; do sleep 0.01; done"
    done = gate.run(plant, "--write .")
    assert "it is removed" in done.stderr and not (gate.work / ".git/commondir").exists()
    assert changed(gate, paths) == paths


def test_with_write_submodules_at_any_depth_and_worktrees_are_guarded(gate):
    script = """
        set -e; git="git -c protocol.file.allow=always"
        for name in ../leaf ../mid .; do
            git init -q $name; git -C $name commit -qm a --allow-empty
        done
        $git -C ../mid submodule -q add $HOME/leaf leaf; git -C ../mid commit -qm b
        $git submodule -q add $HOME/mid third/party/mid; $git submodule -q update --init --recursive
        git worktree add -q linked
    """
    output(gate.execute("sh", "-c", script))
    mid = ".git/modules/third/party/mid"
    paths = [
        f"{git}/{part}" for git in (mid, f"{mid}/modules/leaf") for part in ("config", "hooks/a")
    ]
    paths += ["third/party/mid/.git", "third/party/mid/leaf/.git", "linked/.git"]
    assert changed(gate, paths, "--write .") == []
    shared = "--write linked --write .git"
    output(gate.run("cd linked && touch new && git add -A && git commit -qm c", shared))
    assert changed(gate, [".git/config", ".git/hooks/a", ".git/new"], shared) == [".git/new"]


def test_write_takes_only_a_folder(gate):
    done = gate.run("true", "--write absent")
    assert done.returncode == 125 and "no folder" in done.stderr
    assert "needs a folder" in gate.run("true", policy="run: {write: []}").stderr
