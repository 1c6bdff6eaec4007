"""Reads from cloud-init user data what a machine would do. Nothing in it is ever run."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from sandbox.kube import Object


class JoinError(Exception):
    """Why a machine does not become a Node."""


@dataclass(frozen=True)
class Join:
    node_name: str
    endpoint: str
    token: str = field(repr=False)
    ca_hashes: tuple[str, ...]
    version: str
    labels: Mapping[str, str]
    taints: tuple[Object, ...]
    external_cloud: bool
    kubelet_settings: Object
    """To be laid over the cluster's own."""


def read_user_data(content: bytes) -> Join:
    if not content.startswith(b"#cloud-config\n"):
        raise JoinError("it has no user data that starts with #cloud-config")
    try:
        return _read(yaml.safe_load(content))
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise JoinError(f"its user data cannot be followed ({type(error).__name__})") from None


def _read(document: Object) -> Join:
    files = {each["path"]: each.get("content", "") for each in document.get("write_files", ())}
    commands = "\n".join(_commands(document.get("runcmd", ()), files))
    joining = re.search(r"^\s*kubeadm join --config[ =](\S+)", commands, re.MULTILINE)
    if joining is None:
        raise JoinError("its user data does not run `kubeadm join --config`")
    before = commands[: joining.start()]
    for package in ("containerd", "kubelet", "kubeadm"):
        if not re.search(rf"^[^#\n]*install.*\b{package}\b", before, re.MULTILINE):
            raise JoinError(f"its user data does not install {package} before it joins")
    version = re.search(r"\b1\.\d+\.\d+\b", before)
    if version is None:
        raise JoinError("its user data names no version of Kubernetes")
    (join,) = (each for each in yaml.safe_load_all(files[joining[1]]) if each["kind"] == "JoinConfiguration")
    discovery, registration = join["discovery"]["bootstrapToken"], join.get("nodeRegistration", {})
    flags = {each["name"]: each["value"] for each in registration.get("kubeletExtraArgs", ())}
    return Join(
        node_name=registration.get("name") or document["hostname"],
        endpoint=discovery["apiServerEndpoint"],
        token=discovery["token"],
        ca_hashes=tuple(discovery.get("caCertHashes", ())),
        version=version[0],
        labels=dict(pair.split("=", 1) for pair in flags.get("node-labels", "").split(",") if pair),
        taints=tuple(registration.get("taints") or ()),
        external_cloud=flags.get("cloud-provider") == "external",
        kubelet_settings=_kubelet_settings(join.get("patches", {}).get("directory"), files),
    )


def _commands(runcmd: list[Any], files: Mapping[str, str]) -> Iterator[str]:
    """Each command line, followed by the text of any written file that it names."""
    for command in runcmd:
        words = shlex.split(command) if isinstance(command, str) else command
        yield " ".join(words)
        yield from (files[word] for word in words if word in files)


def _kubelet_settings(directory: str | None, files: Mapping[str, str]) -> Object:
    patch = json.loads(files.get(f"{directory}/kubeletconfiguration+json.json", "[]"))
    return {each["path"].removeprefix("/"): each["value"] for each in patch if each["op"] in ("add", "replace")}
