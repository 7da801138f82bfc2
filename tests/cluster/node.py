"""Namespaces in which daemons may act as root, with a link to the mock internet."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from harness import children, eventually
from tests.system.machine import FIRST_UID, Machine

# The tools may lie where only the real root can go. Each `echo` says that a stage is reached.
BOOT = """
mount --bind -o ro "$1" tools
exec unshare --user --keep-caps sh -ec 'echo; read -r mapped; exec "$@"' boot \\
    unshare --setuid=0 --setgid=0 --net --uts --ipc --mount --pid --fork --mount-proc sh -ec '
        for folder in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $folder; done
        mount --make-rshared /
        trap "exit 0" TERM
        echo
        sleep infinity & wait'
"""

# The kubelet and runc try to change these, and must find that they cannot.
WRITABLE = "find /proc/sys/vm /proc/sys/kernel/panic* /sys/fs/cgroup -writable ! -type l"


@contextlib.contextmanager
def boot(folder, world, tools):
    """Yields a Node that works in the folder. Its daemons, pods and mounts end with it."""
    assert "4294967295" in Path("/proc/self/uid_map").read_text(), "these tests need root"
    (folder / "tools").mkdir()
    words = ["unshare", "--mount", "sh", "-ec", BOOT, "boot", tools]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=folder, **pipes) as holder:
        assert holder.stdout.readline() == "\n"
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {FIRST_UID} 65536")
        print(file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "\n"
        with contextlib.closing(Node(children(holder.pid)[0], world, folder)) as node:
            assert node.run(WRITABLE) == ""
            yield node


class Node(Machine):
    def __init__(self, init, world, folder):
        super().__init__(init, world)
        self.folder = folder
        self.daemons = {}
        self.run("ip link set lo up")

    def command(self, script, uid=0):
        enter = f"nsenter --target={self.init} --all --setuid={uid} --setgid={uid}".split()
        path = f"PATH={self.folder}/tools/bin:/usr/bin:/usr/sbin"
        return [*enter, "env", "-i", f"--chdir={self.folder}", path, "sh", "-ec", script]

    def start(self, name, flags):
        with (self.folder / f"{name}.log").open("a") as log:
            words = self.command(" ".join(["exec", name, *flags.split()]))
            self.daemons[name] = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self, name):
        enter = self.daemons.pop(name)
        for pid in children(enter.pid):
            os.kill(pid, signal.SIGKILL)
        enter.wait()

    @contextlib.contextmanager
    def pause(self, name):
        enter = self.daemons[name].pid
        (pid,) = children(enter)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            # nsenter stops when its child does, and wakes the child when it is woken itself.
            os.kill(enter, signal.SIGCONT)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait_for(self, probe, seconds=120):
        """Gives up as soon as a daemon ends."""

        def checked():
            for name, process in self.daemons.items():
                assert process.poll() is None, f"{name} ended:\n{self.log(name)[-4000:]}"
            return probe()

        return eventually(checked, seconds)

    def close(self):
        os.kill(self.init, signal.SIGTERM)
        for process in self.daemons.values():
            process.wait()
        os.close(self.namespace)
