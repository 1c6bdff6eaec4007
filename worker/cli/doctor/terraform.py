"""Terraform deletes the pools of its LKE cluster that it does not know, unless `external_pool_tags` names them."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from domain.apis.meta import Json
from domain.cloudprovider.tags import MANAGED_TAG, tags_of_every_lke_pool
from worker.cli.doctor.findings import Finding, failed, ok, skipped
from worker.errors import UserError

_HOW = "terraform show -json | tenon doctor --terraform -"
_LARGEST_BYTES = 256 * 2**20


def read_clusters(source: str) -> list[Json]:
    """Returns the attributes of each `linode_lke_cluster` in a state file, or in `terraform show -json`'s output."""
    try:
        with sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise UserError(f"--terraform: cannot read {source} ({error.strerror}); run `{_HOW}`") from None
    if len(content) > _LARGEST_BYTES:
        raise UserError(f"--terraform: {source} is over {_LARGEST_BYTES // 2**20} MiB; give one workspace's state")
    try:
        document = json.loads(content)
        # A plan holds the state before it too, and what counts is what it leads to.
        found = list(_clusters(document.get("planned_values", document)))
        if "terraform_version" not in document and "format_version" not in document:
            raise ValueError
    except (ValueError, AttributeError, TypeError, RecursionError):
        # Never the parser's own words: a state holds credentials.
        raise UserError(f"--terraform: {source} is not a Terraform state or plan in JSON; run `{_HOW}`") from None
    return found


def check_terraform(clusters: list[Json] | None, cluster_name: str) -> list[Finding]:
    add = f'add "{MANAGED_TAG}" to external_pool_tags of the linode_lke_cluster, and apply'
    if clusters is None:
        return [skipped("Linode does not show whether Terraform manages the cluster", f"if it does, run `{_HOW}`")]
    ours = [each for each in clusters if each.get("label") == cluster_name]
    if not ours:
        return [skipped(f"that state has no linode_lke_cluster labelled {cluster_name}", "give the one that has")]
    on_every_pool = tags_of_every_lke_pool(cluster_name)
    # Case counts here, since it does for Terraform.
    if all(any(tag in (each.get("external_pool_tags") or ()) for tag in on_every_pool) for each in ours):
        return [ok("Terraform leaves Tenon's LKE pools alone")]
    return [failed("Terraform's next apply would delete Tenon's LKE pools, with no drain", add)]


def _clusters(value: object) -> Iterator[Json]:
    if isinstance(value, dict) and value.get("type") == "linode_lke_cluster" and value.get("mode") == "managed":
        instances = [each.get("attributes") for each in value.get("instances") or ()]
        yield from (each for each in (value.get("values"), *instances) if isinstance(each, dict))
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _clusters(member)
