"""For tests of instance mode."""

import base64

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from domain.apis.meta import Taint
from domain.apis.nodeclass import instance_settings
from domain.cloudprovider.bootstrap import ControlPlane, derive_token
from domain.cloudprovider.user_data import JoinConfig
from tests.support.objects import node_class

PUBLIC_KEY = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
AWKWARD = """it's "quoted" $(touch pwned) `touch pwned` {{ jinja }} #: - é"""
CONTROL_PLANE = ControlPlane("api.example.com:6443", (f"sha256:{'ab' * 32}",), "1.34.3")
KUBELET = {
    "clusterDNS": ["10.96.0.53"],
    "maxPods": 40,
    "podsPerCore": 15,
    "kubeReserved": {"cpu": "100m", "memory": "256Mi"},
    "systemReserved": {"memory": "128Mi"},
    "evictionHard": {"memory.available": "200Mi", "nodefs.available": "10%"},
    "evictionSoft": {"memory.available": "300Mi"},
    "evictionSoftGracePeriod": {"memory.available": "1m"},
    "evictionMaxPodGracePeriod": 60,
    "cpuCFSQuota": False,
}
# The IDs are those of the stand-in's account.
EVERY_FIELD = {
    "tags": ["team=a"],
    "image": "linode/debian12",
    "authorizedKeys": [f"{PUBLIC_KEY} {AWKWARD}\n"],
    "authorizedUsers": ["my-user"],
    "firewallID": 12345,
    "backupsEnabled": True,
    "diskEncryption": "enabled",
    "swapSize": 256,
    "placementGroup": {"id": 200, "compliant_only": True},
    "osDisk": {"size": "30Gi", "label": "root", "filesystem": "ext4"},
    "dataDisks": {"sdb": {"size": "10Gi", "label": "$(cache)\n'x'"}, "sdd": {"size": "1G", "filesystem": "raw"}},
    "configuration": {"kernel": "linode/latest-64bit"},
    "vpcID": 100,
    "ipv6Options": {"enableSLAAC": True, "enableRanges": True, "isPublicIPv6": True},
    "kubelet": KUBELET,
    "preJoinCommands": [f"cat <<'END'\n{AWKWARD}\nEND", "  echo second\t\n\n"],
    "postJoinCommands": ["echo joined\nruncmd: [reboot]\n---\n"],
}


def joining(*, labels=None, taints=(), control_plane=CONTROL_PLANE, name="default-x7k2p-0123456789ab", **spec):
    its_class = node_class(**spec)
    return JoinConfig(
        node_name=name,
        control_plane=control_plane,
        token=derive_token("key", name),
        settings=instance_settings(its_class),
        kubelet=its_class.spec.kubelet,
        labels=labels or {},
        taints=tuple(map(Taint.model_validate, taints)),
    )


def written_files(user_data):
    return {each["path"]: each["content"] for each in yaml.safe_load(user_data)["write_files"]}


def join_configuration(user_data):
    return yaml.safe_load(written_files(user_data)["/etc/tenon/kubeadm.yaml"])


def secrets_in(request):
    """Of a call that creates an instance: its password, its token's secret half, and the start of its user data."""
    encoded = request["metadata"]["user_data"]
    token = join_configuration(base64.b64decode(encoded))["discovery"]["bootstrapToken"]["token"]
    return [request["root_pass"], token.partition(".")[2], encoded[:60], "#cloud-config"]
