"""The cloud-init document that makes a Linode join.

The script is the same for every machine. All that varies is serialised into files, so no user's text meets a shell
but a command, which is a file of its own.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import yaml

from domain.apis import names
from domain.apis.meta import Json, Taint
from domain.apis.nodeclass import InstanceSettings, Kubelet
from domain.cloudprovider.bootstrap import BootstrapToken, ControlPlane
from domain.cloudprovider.capacity import USUAL_SWAP_DEVICE, swap_device

# The smaller of the two limits that Linode documents, before base64.
MOST_BYTES = 16384

_FOLDER = "/etc/tenon"
_UNREGISTERED = Taint(key=names.UNREGISTERED_TAINT, effect="NoExecute")
# A kubelet does not start with any other label of Kubernetes' own domains. Tenon adds those at registration.
_KUBELET_LABELS = (names.ARCH, names.OS, names.INSTANCE_TYPE, names.REGION, names.ZONE)
_KUBELET_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_KUBERNETES_DOMAINS = (".kubernetes.io", ".k8s.io")


@dataclass(frozen=True)
class JoinConfig:
    node_name: str
    control_plane: ControlPlane
    token: BootstrapToken
    settings: InstanceSettings
    kubelet: Kubelet
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]


def within_the_limit(joining: JoinConfig) -> JoinConfig:
    """Drops labels, and then taints, until the user data fits. Registration adds them before the node takes a pod."""
    choices = (joining, replace(joining, labels={}))
    return next((each for each in choices if len(user_data(each)) <= MOST_BYTES), replace(choices[1], taints=()))


def bytes_over(settings: InstanceSettings, kubelet: Kubelet) -> int:
    """By how much a class's user data could pass the limit, given the longest names and several CAs."""
    control_plane = ControlPlane(f"{'x' * 253}:65535", (f"sha256:{'f' * 64}",) * 4, "1.100.100")
    longest = JoinConfig("x" * 63, control_plane, BootstrapToken("x" * 6, "x" * 16), settings, kubelet, {}, ())
    return max(0, len(user_data(longest)) - MOST_BYTES)


def user_data(joining: JoinConfig) -> bytes:
    settings, swap = joining.settings, swap_device(joining.settings)
    contents = {
        "join.sh": _script(),
        "kubeadm.yaml": _yaml(_join_configuration(joining)),
        "patches/kubeletconfiguration+json.json": json.dumps(_kubelet_patch(joining.kubelet)),
        **dict(_numbered("pre-join", settings.pre_join_commands)),
        **dict(_numbered("post-join", settings.post_join_commands)),
    }
    arguments = [joining.control_plane.version, *([swap] if swap not in ("", USUAL_SWAP_DEVICE) else [])]
    document = {
        "hostname": joining.node_name,
        "write_files": [
            {"path": f"{_FOLDER}/{name}", "permissions": "0600", "content": text} for name, text in contents.items()
        ],
        "runcmd": [["bash", f"{_FOLDER}/join.sh", *arguments]],
    }
    return f"#cloud-config\n{_yaml(document)}".encode()


def _join_configuration(joining: JoinConfig) -> Json:
    labels = ",".join(f"{key}={value}" for key, value in sorted(joining.labels.items()) if _kubelet_may_set(key))
    flags = {"cloud-provider": "external", "node-labels": labels}
    taints = {taint.identity: taint for taint in (*joining.taints, _UNREGISTERED)}.values()
    return {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "JoinConfiguration",
        "discovery": {
            "bootstrapToken": {
                "apiServerEndpoint": joining.control_plane.endpoint,
                "token": f"{joining.token.id}.{joining.token.secret}",
                "caCertHashes": list(joining.control_plane.ca_hashes),
            }
        },
        "nodeRegistration": {
            "name": joining.node_name,
            "criSocket": "unix:///run/containerd/containerd.sock",
            "taints": [{"key": each.key, "value": each.value, "effect": each.effect} for each in taints],
            "kubeletExtraArgs": [{"name": name, "value": value} for name, value in flags.items() if value],
        },
        "patches": {"directory": f"{_FOLDER}/patches"},
    }


def _kubelet_patch(kubelet: Kubelet) -> list[Json]:
    """Over the cluster's own kubelet configuration. The class's fields have the kubelet's names."""
    settings = {name: value for name, value in kubelet.to_wire().items() if value not in ([], {})}
    return [{"op": "add", "path": f"/{name}", "value": to} for name, to in {**settings, "failSwapOn": False}.items()]


def _kubelet_may_set(key: str) -> bool:
    domain = f".{key.rpartition('/')[0]}"
    return key in _KUBELET_LABELS or domain.endswith(_KUBELET_DOMAINS) or not domain.endswith(_KUBERNETES_DOMAINS)


def _numbered(folder: str, commands: Sequence[str]) -> Iterator[tuple[str, str]]:
    return ((f"{folder}/{number:03}", command) for number, command in enumerate(commands, 1))


@cache
def _script() -> str:
    return files("domain.cloudprovider").joinpath("join.sh").read_text(encoding="utf-8")


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Always quoted, since kubeadm's YAML takes `y`, `n` and `1e3` for other types, where PyYAML would not.
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=MOST_BYTES)
