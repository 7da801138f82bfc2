"""The flags and files of the cluster's daemons. Relative paths are in the node's folder."""

import json
import secrets

from lab import network, pki
from tests.cluster.images import CURL
from tests.system.machine import ADDRESS

NODE = "node"
PODS, SERVICES = "10.244.0.0/24", "10.96.0.0/16"
API_SERVICE, DNS_SERVICE = "10.96.0.1", "10.96.0.10"
API_PORT = 6443

FLAGS = {
    "etcd": """--data-dir=/var/lib/etcd --logger=zap
        --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
        --listen-peer-urls=http://127.0.0.1:2380""",
    # With one node, nothing is gained by tainting it or by watching its health.
    "kube-apiserver": f"""--etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS}
        --secure-port={API_PORT} --tls-cert-file=node.pem --tls-private-key-file=node.pem
        --service-cluster-ip-range={SERVICES} --authorization-mode=RBAC --token-auth-file=tokens.csv
        --service-account-issuer=https://kubernetes.default.svc.cluster.local
        --service-account-key-file=accounts.pem --service-account-signing-key-file=accounts.pem
        --kubelet-client-certificate=node.pem --kubelet-client-key=node.pem
        --kubelet-preferred-address-types=InternalIP --allow-privileged
        --disable-admission-plugins=TaintNodesByCondition --feature-gates=EnvFiles=true""",
    "kube-controller-manager": """--kubeconfig=kubeconfig --leader-elect=false --secure-port=0
        --controllers=*,-node-lifecycle-controller --kube-api-qps=500 --kube-api-burst=500
        --root-ca-file=ca.pem --service-account-private-key-file=accounts.pem
        --flex-volume-plugin-dir=/var/lib/volume-plugins""",
    "kube-scheduler": "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0",
    # The zeros leave the settings of connection tracking alone.
    "kube-proxy": f"""--kubeconfig=kubeconfig --hostname-override={NODE} --proxy-mode=nftables
        --cluster-cidr={PODS} --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0
        --conntrack-tcp-timeout-close-wait=0""",
    "coredns": "-conf Corefile",
    "containerd": "--config=containerd.toml",
    "kubelet": f"""--kubeconfig=kubeconfig --config=kubelet.json --hostname-override={NODE}
        --node-ip={ADDRESS}""",
}

CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}:latest"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "/usr/lib/cni"
cni.conf_dir = "{folder}"
"""

BRIDGE = {
    "type": "bridge",
    "isDefaultGateway": True,
    "hairpinMode": True,
    "ipam": {"type": "host-local", "subnet": PODS},
}

# With no cache, a change to the resolver's records shows at once.
COREFILE = f"""
. {{
    bind {ADDRESS}
    errors
    kubernetes cluster.local in-addr.arpa ip6.arpa {{
        kubeconfig kubeconfig lab
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    forward . {network.RESOLVER}
}}
"""


def kubelet(folder):
    gates = ["KubeletInUserNamespace", "KubeletCrashLoopBackOffMax", "EnvFiles"]
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": dict.fromkeys(gates, True),
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "tlsCertFile": "node.pem",
        "tlsPrivateKeyFile": "node.pem",
        "authentication": {"x509": {"clientCAFile": "ca.pem"}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDomain": "cluster.local",
        "clusterDNS": [DNS_SERVICE],
        "resolvConf": str(folder / "resolv.conf"),
        "volumePluginDir": "/var/lib/volume-plugins",
        "makeIPTablesUtilChains": False,
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "localStorageCapacityIsolation": False,
        "failSwapOn": False,
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        # This is how soon a change to a ConfigMap or a Secret reaches a pod.
        "syncFrequency": "1s",
        "crashLoopBackOff": {"maxContainerRestartPeriod": "5s"},
    }


def kubeconfig(token):
    server = {"server": f"https://{ADDRESS}:{API_PORT}", "certificate-authority": "ca.pem"}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": "lab",
    }


def write_files(folder):
    authority, token = pki.Authority("cluster root"), secrets.token_hex()
    names = [f"kubernetes{end}" for end in ("", ".default", ".default.svc")]
    names += ["kubernetes.default.svc.cluster.local", API_SERVICE, ADDRESS]
    bridge = {"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}
    files = {
        "ca.pem": authority.pem.decode(),
        "node.pem": authority.issue(*names).decode(),
        "accounts.pem": authority.issue("accounts").decode(),
        "tokens.csv": f"{token},admin,admin,system:masters\n",
        "kubeconfig": json.dumps(kubeconfig(token)),
        "kubelet.json": json.dumps(kubelet(folder)),
        "containerd.toml": CONTAINERD.format(image=CURL, folder=folder / "cni"),
        "cni/pods.conflist": json.dumps(bridge),
        "Corefile": COREFILE,
        "resolv.conf": f"nameserver {network.RESOLVER}\n",
    }
    (folder / "cni").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o600)
