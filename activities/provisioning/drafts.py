"""Naming the claims that a plan calls for."""

import random
from collections.abc import Iterable, Mapping

from domain.apis import names
from domain.apis.formatting import some_of, workloads_of
from domain.apis.meta import Json
from domain.scheduling.capacity_buffers import buffer_key
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.results import Launch
from domain.state.cluster import Cluster

# Kubernetes' own alphabet for generated names, which has no vowels and so spells no words.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


def random_suffix(length: int = 5) -> str:
    return "".join(random.choices(_ALPHABET, k=length))


def name_launches(launches: Iterable[Launch], cluster: Cluster) -> dict[str, Launch]:
    named: dict[str, Launch] = {}
    for launch in launches:
        while (name := f"{launch.pool.name}-{random_suffix()}") in named or cluster.node_claim(name):
            continue
        named[name] = launch
    return named


def draft(name: str, launch: Launch, cluster: Cluster, annotations: Mapping[str, str] = {}) -> Json:
    manifest = claim_manifest(launch, name, cluster)
    purpose = workloads_of(launch.pods) if launch.pods else f"the replicas of NodePool {launch.pool.name}"
    if launch.buffer_pods:
        room = f"the room of CapacityBuffer {some_of(sorted(set(map(buffer_key, launch.buffer_pods))))}"
        purpose = f"{purpose}, and {room}" if launch.pods else room
    manifest["metadata"]["annotations"] |= {names.BOUGHT_FOR: purpose, **annotations}
    return manifest


def annotated(manifest: Json, annotations: Mapping[str, str]) -> Json:
    metadata = manifest["metadata"]
    return {**manifest, "metadata": {**metadata, "annotations": {**(metadata.get("annotations") or {}), **annotations}}}
