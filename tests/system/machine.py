"""A container in which a real systemd is process 1, with a link to the mock internet."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import child_named, eventually, output
from lab import network

# Its users are nobody's outside, so it cannot change this machine's settings.
FIRST_UID = 1000000
ADDRESS, ROUTER = "192.0.2.130", "192.0.2.129"
USER_UID = 1000

SKELETON = {
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "etc/passwd": f"root:x:0:0::/root:/bin/sh\ndev:x:{USER_UID}:{USER_UID}::/home/dev:/bin/sh\n",
    "etc/group": f"root:x:0:\ndev:x:{USER_UID}:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: dns\n",
    "etc/resolv.conf": f"nameserver {network.RESOLVER}\n",
    # A user's manager, without logind.
    "etc/systemd/system/user@.service.d/lab.conf": (
        "[Service]\nPAMName=\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n"
    ),
    "etc/systemd/system/user-runtime-dir@.service": (
        "[Service]\nType=oneshot\nExecStart=install -d -m700 -o %i /run/user/%i\n"
    ),
}

# nspawn wants cgroup2 alone, with its own cgroup at the top, and a /run that it may write.
BOOT = """
echo $$ >"$1/cgroup.procs" && shift
exec unshare --cgroup --pid --fork --kill-child --mount --mount-proc sh -ec '
    mount -t tmpfs tmpfs /run
    umount --recursive --lazy /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    exec "$@"' boot "$@"
"""


def make_cgroup():
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    top = next(path for _, path, kind, *_ in mounts if kind == "cgroup2")
    own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    return Path(tempfile.mkdtemp(prefix="exitgate-test-", dir=top + own))


def remove_cgroup(cgroup):
    (cgroup / "cgroup.kill").write_text("1")
    eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def remove_legacy_cgroup():
    """Where systemd's old hierarchy exists too, nspawn makes a group there and leaves it."""
    for own in re.findall(r"name=systemd:(.*)", Path("/proc/self/cgroup").read_text()):
        payload = Path(f"/sys/fs/cgroup/systemd{own}/payload")
        if payload.exists() and payload.stat().st_uid == FIRST_UID:
            for folder, _, _ in os.walk(payload, topdown=False):
                os.rmdir(folder)


def make_root(root, world):
    """All but /usr, which is this machine's. The mock internet's CA is the system's only root."""
    for name, text in SKELETON.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name in ("usr", "local/bin", "root", "home/dev", "var", "etc/ssl/certs"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    shutil.copy("/etc/os-release", root / "etc")
    shutil.copy(world.root_file, root / "etc/ssl/certs/ca-certificates.crt")
    subprocess.run(["chown", "-hR", f"{FIRST_UID}:{FIRST_UID}", root], check=True)
    os.chown(root / "home/dev", FIRST_UID + USER_UID, FIRST_UID + USER_UID)


@contextlib.contextmanager
def boot(folder, world, source):
    """Yields a running Machine, in which the folder `source` is /source."""
    assert shutil.which("systemd-nspawn"), "systemd-nspawn is missing"
    assert "4294967295" in Path("/proc/self/uid_map").read_text(), "these tests need root"
    root, console = folder / "root", folder / "console"
    make_root(root, world)
    nspawn = f"""systemd-nspawn --boot --quiet --register=no --keep-unit --console=read-only
        --directory={root} --machine=exitgate-test --resolv-conf=off --timezone=off
        --private-network --private-users={FIRST_UID}:65536 --private-users-ownership=off
        --bind-ro=/usr --bind={root}/local:/usr/local --bind-ro={source}:/source
        --bind-ro=/etc/alternatives systemd.unit=basic.target""".split()
    with contextlib.ExitStack() as stack:
        cgroup = make_cgroup()
        stack.callback(remove_legacy_cgroup)
        stack.callback(remove_cgroup, cgroup)
        process = subprocess.Popen(
            ["sh", "-ec", BOOT, "boot", cgroup, *nspawn],
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(console.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(process.wait)
        stack.callback(process.send_signal, signal.SIGKILL)
        eventually(lambda: process.poll() is not None or "basic.target" in console.read_text(), 30)
        assert process.poll() is None, console.read_text()
        machine = Machine(child_named(child_named(process.pid, "nspawn"), "systemd"), world)
        stack.callback(os.close, machine.namespace)
        yield machine


class Machine:
    def __init__(self, init, world):
        self.init = init
        self.world = world
        self.namespace = os.open(f"/proc/{init}/ns/net", os.O_RDONLY)
        with world.network.internet():
            network.ip(
                f"link add machine type veth peer uplink netns {init}",
                f"address add {ROUTER}/25 dev machine",
                "link set machine up",
            )
        with self.network():
            network.ip(
                f"address add {ADDRESS}/25 dev uplink",
                "link set uplink up",
                f"route add default via {ROUTER}",
            )

    def network(self):
        """Sockets that this thread makes meanwhile are the machine's."""
        return self.world.network.inside(self.namespace)

    def command(self, script, uid=0):
        variables = ["PATH=/usr/local/bin:/usr/bin:/usr/sbin"]
        if uid:
            variables += ["HOME=/home/dev", f"XDG_RUNTIME_DIR=/run/user/{uid}"]
        enter = f"nsenter --target={self.init} --all --setuid={uid} --setgid={uid}".split()
        return [*enter, "env", "-i", *variables, "sh", "-ec", f"cd /source\n{script}"]

    def execute(self, script, uid=0, input=""):
        words = self.command(script, uid)
        return subprocess.run(words, input=input, capture_output=True, text=True, timeout=60)

    def run(self, script, uid=0, input=""):
        """The output of a shell script that must succeed."""
        return output(self.execute(script, uid, input)).strip()

    def write(self, path, text, uid=0, mode="644"):
        self.run(f"install -Dm{mode} /dev/null {path}; cat >{path}", uid, text)

    def show(self, name, unit="exitgate.service"):
        return self.run(f"systemctl show --value --property={name} {unit}")

    def journal(self):
        """What has been logged since the last call of forget_journal()."""
        return self.run("journalctl --sync; journalctl --quiet --output=cat")

    def forget_journal(self):
        self.run("journalctl --rotate --vacuum-time=1us")
