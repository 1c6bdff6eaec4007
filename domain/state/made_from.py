"""The fields of a NodePool and a class that a claim was made from, so that a drift can say what changed.

Annotations, commands and keys may hold secrets. Of those, only a digest is kept, and no value is ever shown.
"""

import json
from collections.abc import Iterator, Mapping

from pydantic import TypeAdapter, ValidationError

from domain.apis import names
from domain.apis.formatting import some_of
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.state.gates import TAINT_PROPAGATION, Gates
from domain.state.hashes import canonical, class_parts, digest

Fields = Mapping[str, str]

_RECORD = TypeAdapter(dict[str, str])
_HIDDEN = "#"
_NEVER_SHOWN = ("annotations", "preJoinCommands", "postJoinCommands", "authorizedKeys")
_LONGEST_VALUE = 120
_MOST_FIELDS = 200
_MOST_SHOWN = 5


def pool_fields(pool: NodePool, gates: Gates) -> Fields:
    template = pool.spec.template
    return _template_fields(template.metadata.labels, template.metadata.annotations, template.spec.to_wire(), gates)


def class_fields(node_class: LinodeNodeClass) -> Fields:
    return dict(_flattened("", canonical(class_parts(node_class))))


def to_annotation(key: str, fields: Fields) -> dict[str, str]:
    return {key: json.dumps(fields, sort_keys=True)} if len(fields) <= _MOST_FIELDS else {}


def pool_changes(claim: NodeClaim, pool: NodePool, gates: Gates) -> str:
    """Says how the pool's template differs from the one that the claim was made from, as far as that is known."""
    old = _recorded(claim, names.POOL_FIELDS)
    if old is None:
        # The claim itself shows all but the labels and annotations that the template has lost.
        metadata = pool.spec.template.metadata
        labels = {key: claim.labels[key] for key in metadata.labels if key in claim.labels}
        annotations = {key: claim.annotations[key] for key in metadata.annotations if key in claim.annotations}
        old = _template_fields(labels, annotations, claim.spec.to_wire(), gates)
    if TAINT_PROPAGATION in gates:
        old = {field: value for field, value in old.items() if field not in ("taints", "startupTaints")}
    return _changes(old, pool_fields(pool, gates))


def class_changes(claim: NodeClaim, node_class: LinodeNodeClass) -> str:
    old = _recorded(claim, names.CLASS_FIELDS)
    return "" if old is None else _changes(old, class_fields(node_class))


def _template_fields(labels: Fields, annotations: Fields, spec: Json, gates: Gates) -> Fields:
    parts = {name: spec.get(name) for name in ("nodeClassRef", "expireAfter", "terminationGracePeriod")}
    for name in () if TAINT_PROPAGATION in gates else ("taints", "startupTaints"):
        parts[name] = ", ".join(sorted(map(_taint, spec.get(name, ())))) or None
    return dict(_flattened("", {"labels": dict(labels), "annotations": dict(annotations), **parts}))


def _taint(taint: Json) -> str:
    return f"{taint['key']}{'=' if taint.get('value') else ''}{taint.get('value', '')}:{taint['effect']}"


def _flattened(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _flattened(f"{path}.{key}" if path else key, member)
    elif value is not None:
        text = json.dumps(value, sort_keys=True, ensure_ascii=False)
        hidden = path.partition(".")[0] in _NEVER_SHOWN or len(text) > _LONGEST_VALUE
        yield path, f"{_HIDDEN}{digest(value)[:8]}" if hidden else text


def _recorded(claim: NodeClaim, key: str) -> Fields | None:
    try:
        return _RECORD.validate_json(claim.annotations.get(key, ""))
    except ValidationError:
        return None


def _changes(old: Fields, new: Fields) -> str:
    changed = sorted(field for field in {*old, *new} if old.get(field) != new.get(field))
    return some_of([_change(field, old.get(field), new.get(field)) for field in changed], _MOST_SHOWN, "; ")


def _change(field: str, old: str | None, new: str | None) -> str:
    if any(value and value.startswith(_HIDDEN) for value in (old, new)):
        return f"{field} was {'added' if old is None else 'removed' if new is None else 'changed'}"
    return f"{field} went from {old or 'unset'} to {new or 'unset'}"
