"""Finds the fields of instance mode in `lke` mode's classes. The Go provider accepts them, and Tenon does not."""

import json
import shlex
from collections.abc import Iterable

from domain.apis.nodeclass import LinodeNodeClass
from domain.validation.instance_fields import instance_fields
from worker.cli.doctor.findings import Finding, failed, ok, unless_any


def check_classes(node_classes: Iterable[LinodeNodeClass], mode: str) -> list[Finding]:
    if mode != "lke":
        return [ok("instance mode takes the fields that lke mode refuses")]
    findings = (_refused(each.name, fields) for each in node_classes if (fields := instance_fields(each)))
    return unless_any(findings, "no class has a field that lke mode refuses")


def _refused(name: str, fields: list[str]) -> Finding:
    patch = json.dumps({"spec": dict.fromkeys(fields)}, separators=(",", ":"))
    return failed(
        f"LinodeNodeClass {name} sets {', '.join(fields)}, which lke mode refuses, so its NodePools buy nothing. "
        "Change it, and your own manifest, only once the Go provider has stopped, as that would replace every node",
        shlex.join(["kubectl", "patch", "linodenodeclass", name, "--type", "merge", "-p", patch]),
    )
