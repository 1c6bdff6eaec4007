"""Merge patches that are empty when they would change nothing, for `KubeClient.update`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from domain.apis import conditions
from domain.apis.meta import Condition, Conditioned, Json, KubeObject


def annotations_patch(current: KubeObject, wanted: Mapping[str, str | None]) -> Json:
    """Returns a patch that sets the annotations, and removes those that are given as None."""
    changes = {key: text for key, text in wanted.items() if current.annotations.get(key) != text}
    return {"metadata": {"annotations": changes}} if changes else {}


def missing_labels_patch(current: KubeObject, labels: Mapping[str, str]) -> Json:
    missing = {key: value for key, value in labels.items() if key not in current.labels}
    return {"metadata": {"labels": missing}} if missing else {}


def finalizer_patch(current: KubeObject, finalizer: str, *, present: bool) -> Json:
    finalizers = current.metadata.finalizers
    if (finalizer in finalizers) == present or (present and current.deleting):
        return {}
    others = [each for each in finalizers if each != finalizer]
    return {"metadata": {"finalizers": [*others, finalizer] if present else others}}


def status_patch(
    current: KubeObject,
    status: Conditioned,
    changes: Iterable[Condition],
    ready_when: Sequence[str],
    now: datetime,
    without: Collection[str] = (),
    fields: Mapping[str, object] = {},
) -> Json:
    after = conditions.merged(
        status.conditions,
        changes,
        ready_when=ready_when,
        generation=current.metadata.generation,
        now=now,
        without=without,
    )
    written = status.to_wire()
    patch = {name: value for name, value in fields.items() if written.get(name) != value}
    if after != status.conditions:
        patch["conditions"] = [condition.to_wire() for condition in after]
    return {"status": patch} if patch else {}
