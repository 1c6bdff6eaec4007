"""Records this version's set, in place of any that it has. docs/contributing/testing.md says when."""

import asyncio
import json
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from sandbox.cluster import Sandbox, SandboxOptions
from tests.campaign.judge.recorder import COLLECTIONS, Recorder
from tests.releases import sets, story
from tests.releases.contract import todays_contract
from tests.releases.phases import missing_phases
from tests.support.telemetry import http_collector
from tests.support.world import World

_WATCHED = {
    **{kind: COLLECTIONS[kind] for kind in ("NodeClaim", "Node", "NodePool")},
    "LinodeNodeClass": "/apis/karpenter.k8s.linode/v1alpha1/linodenodeclasses",
    "ConfigMap": "/api/v1/namespaces/kube-system/configmaps",
}
# Who ran it and where, which replaying does not need.
_LEFT_OUT = {"identity", "stackTrace", "binaryChecksum", "workerVersion", "taskId", "requestId", "managedFields"}


def anonymous(value):
    if isinstance(value, list):
        return [anonymous(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "TASK_QUEUE_KIND_STICKY":
        return {**value, "name": "sticky"}
    return {key: anonymous(each) for key, each in value.items() if key not in _LEFT_OUT}


def stored_values(changes):
    """For each annotation and ConfigMap key, one value of each form that it took."""
    found = {}
    for change in changes:
        metadata = change.object["metadata"]
        values = {key: text for key, text in metadata.get("annotations", {}).items() if _is_ours(key)}
        if change.kind == "ConfigMap" and metadata["name"].startswith("tenon-"):
            values |= {f"{metadata['name']} {key}": text for key, text in change.object.get("data", {}).items()}
        for key, text in values.items():
            found.setdefault(key, {}).setdefault(_form(text), text)
    return {key: list(forms.values()) for key, forms in found.items()}


def _is_ours(key):
    return key.startswith(("tenon/", "karpenter."))


def _form(text):
    def fields(value):
        if isinstance(value, dict):
            return {*value, value.get("outcome"), *(each for member in value.values() for each in fields(member))}
        return {each for member in value for each in fields(member)} if isinstance(value, list) else set()

    return frozenset(fields(json.loads(text))) if text.startswith(("{", "[")) else bool(text)


async def record(directory):
    async with Sandbox(SandboxOptions(directory, join_seconds=1)) as sandbox, Recorder(sandbox.kube, _WATCHED) as seen:
        os.environ.update(sandbox.env)
        world = World(sandbox, directory)
        try:
            async with http_collector() as collector:
                examples = await story.play(world, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
        finally:
            world.close()
        temporal, histories = await world.temporal(), []
        for run in sorted([each async for each in temporal.list_workflows()], key=lambda each: each.start_time):
            history = await temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
            histories.append({"workflowId": run.id, **history.to_json_dict()})
        return anonymous(histories), anonymous({"values": stored_values(await seen.finish()), **examples})


def main():
    release = version("tenon-autoscaler")
    if release in sets.RELEASED:
        sys.exit(f"{release} has been released, so its set is never recorded again. Raise the version first.")
    with tempfile.TemporaryDirectory() as directory:
        histories, stored = asyncio.run(record(Path(directory)))
    if missing := missing_phases(histories):
        sys.exit(f"Nothing was saved, as the story no longer reaches {missing}: extend tests/releases/story.py.")
    sets.save(release, histories, stored)
    sets.save_contract(release, todays_contract())
    print(f"Saved {len(histories)} histories and {len(stored['values'])} stored keys in {sets.FOLDER / release}")


main()
