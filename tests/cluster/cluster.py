"""A real Kubernetes of one node, whose pods reach the mock internet from their own addresses."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import time
import uuid

from harness import output
from lab import network
from tests.cluster.images import CURL, PROJECT, curl_image, exitgate_image
from tests.cluster.node import boot
from tests.cluster.settings import DNS_SERVICE, FLAGS, PODS, write_files
from tests.system.machine import ADDRESS, FIRST_UID

CONTROLLERS = ["kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns"]
CTR = "ctr --namespace=k8s.io"
DNS_PORTS = [{"name": kind.lower(), "protocol": kind, "port": 53} for kind in ("UDP", "TCP")]

# A pod can do this only if every daemon works.
CANARY = """
until curl --fail --max-time 1 --cacert /var/run/secrets/kubernetes.io/serviceaccount/ca.crt \\
    https://kubernetes.default/version; do sleep 0.2; done
"""


@contextlib.contextmanager
def start_cluster(folder, world, tools, build):
    """Yields a Cluster. The programs are in `tools`/bin, and exitgate is in `build`."""
    path = f"{tools}/bin:/usr/bin:/usr/sbin:/usr/lib/cni"
    for name in (*FLAGS, "kubectl", "helm", "ctr", "runc", "nft", "host-local"):
        assert shutil.which(name, path=path), f"{name} is missing"
    folder.mkdir()
    write_files(folder)
    subprocess.run(["chown", "-R", f"{FIRST_UID}:{FIRST_UID}", folder], check=True)
    with boot(folder, world, tools) as node:
        with world.network.internet():
            network.ip(f"route add {PODS} via {ADDRESS}")
        # Or else a Service's answer would cross the bridge without being translated back.
        node.run("echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables")
        cluster = Cluster(node, tools)
        cluster._start("etcd", "containerd", "kube-apiserver")
        for archive in (exitgate_image(folder, build), curl_image(folder)):
            node.run(f"{CTR} images import --snapshotter=native {archive}")
        cluster._until_done("get", "--raw=/readyz")
        cluster._start("kubelet", *CONTROLLERS)
        cluster.publish("kube-system", "kube-dns", ADDRESS, DNS_PORTS, clusterIP=DNS_SERVICE)
        cluster._run_canary()
        yield cluster


class Cluster:
    def __init__(self, node, tools):
        self.node = node
        self.environment = {
            "PATH": f"{tools}/bin:{os.environ['PATH']}",
            "HOME": str(node.folder),
            "KUBECONFIG": str(node.folder / "kubeconfig"),
        }

    def kubectl(self, *words, input=None):
        return self._run("kubectl", *words, input=input)

    def helm(self, *words, input=None):
        return self._run("helm", *words, input=input)

    def shell(self, script):
        return self._run("sh", "-ec", script)

    def get(self, *words):
        return json.loads(output(self.kubectl("get", "--output=json", *words)))

    def apply(self, *objects):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        output(self.kubectl("apply", "--filename=-", input=listed))

    def publish(self, namespace, name, address, ports, **spec):
        """Makes a Service for something that is no pod."""
        metadata = {"name": name, "namespace": namespace}
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": metadata,
                "spec": {"ports": ports, **spec},
            },
            {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {**metadata, "labels": {"kubernetes.io/service-name": name}},
                "addressType": "IPv4",
                "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
                "ports": ports,
            },
        )

    def publish_origin(self, namespace, name):
        self.publish(namespace, name, network.ORIGIN_V4, [{"name": "http", "port": 80}])

    def execute(self, namespace, pod, container, script):
        """Runs a shell script as `kubectl exec` would, but with no need of the API server."""
        task = self._find_task(namespace, pod, container)
        words = [f"--exec-id={uuid.uuid4()}", task, "sh", "-c", script]
        return self.node.execute(f"{CTR} tasks exec {shlex.join(words)}")

    @contextlib.contextmanager
    def without_container(self, namespace, pod, container):
        """Kills it, and keeps the kubelet from starting it again meanwhile."""
        task = self._find_task(namespace, pod, container)
        with self.node.pause("kubelet"):
            self.node.run(f"{CTR} tasks kill --signal=SIGKILL {task}")
            self.node.wait_for(lambda: task not in self.node.run(f"{CTR} tasks list --quiet"))
            yield

    @contextlib.contextmanager
    def without_api_server(self):
        self.node.kill("kube-apiserver")
        try:
            yield
        finally:
            self._start("kube-apiserver")
            self._until_done("get", "--raw=/readyz")
            # Left alone, these would take up to a minute to try again.
            for name in CONTROLLERS:
                self.node.kill(name)
            self._start(*CONTROLLERS)
            self._run_canary()

    def _find_task(self, namespace, pod, container):
        labels = {"pod.namespace": namespace, "pod.name": pod, "container.name": container}
        wanted = ",".join(f'labels."io.kubernetes.{key}"=="{labels[key]}"' for key in labels)
        known = self.node.run(f"{CTR} containers list --quiet {shlex.quote(wanted)}").split()
        running = set(known) & set(self.node.run(f"{CTR} tasks list --quiet").split())
        assert running, f"{container} is not running in {namespace}/{pod}"
        return running.pop()

    def _run(self, *words, input=None):
        options = {"cwd": PROJECT, "env": self.environment, "text": True, "timeout": 170}
        with self.node.network():
            return subprocess.run(words, input=input or "", capture_output=True, **options)

    def _start(self, *names):
        for name in names:
            self.node.start(name, FLAGS[name])

    def _until_done(self, *words):
        # The pause leaves the processors to the daemons.
        self.node.wait_for(lambda: self.kubectl(*words).returncode == 0 or time.sleep(0.3))

    def _run_canary(self):
        pod = ["--namespace=kube-system", f"canary-{uuid.uuid4()}"]
        flags = [f"--image={CURL}", "--image-pull-policy=Never", "--restart=Never"]
        self._until_done("run", *pod, *flags, "--", "sh", "-c", CANARY)
        self._until_done("wait", "pod", *pod, "--for=jsonpath={.status.phase}=Succeeded")
        output(self.kubectl("delete", "pod", *pod, "--wait=false"))
