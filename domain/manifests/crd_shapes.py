"""Turns the schema of a CRD into the shape that its objects are checked against."""

import json
from collections.abc import Iterator
from functools import cache, lru_cache

from domain.apis.cel import compile_cel
from domain.apis.meta import Json
from domain.manifests import shapes

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


def crd_shape(crd: Json) -> shapes.Shape:
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return shapes.kube_object(
        {"spec": _shape(schema["properties"]["spec"])}, required=" ".join(schema.get("required", ()))
    )


def _shape(schema: Json) -> shapes.Shape:
    if schema.get("x-kubernetes-int-or-string"):
        return shapes.QUANTITY
    each = schema.get("items") or schema.get("additionalProperties")
    return shapes.Shape(
        _TYPES[schema["type"]],
        fields={name: _shape(inner) for name, inner in schema.get("properties", {}).items()},
        required=tuple(schema.get("required", ())),
        each=_shape(each) if each else None,
        rules=tuple(_rules(schema)),
    )


def _rules(schema: Json) -> Iterator[shapes.Rule]:
    most = schema.get("maxLength") or schema.get("maxItems") or schema.get("maxProperties")
    if most or "minLength" in schema:
        yield shapes.sized(schema.get("minLength", 0), most)
    if "enum" in schema:
        yield shapes.among(*schema["enum"])
    if "pattern" in schema:
        about = f" ({schema['description'].rstrip('.')})" if "description" in schema else ""
        yield shapes.matching(schema["pattern"], f"in the form that this field takes{about}")
    if "minimum" in schema:
        yield shapes.between(schema["minimum"], schema.get("maximum", 2**63 - 1))
    for validation in schema.get("x-kubernetes-validations", ()):
        # A rule about a change has nothing to judge in a file.
        if "oldSelf" not in validation["rule"]:
            yield _cel_rule(validation["rule"], validation["message"])


@cache
def _cel_rule(expression: str, message: str) -> shapes.Rule:
    program = compile_cel(expression)

    # The NodeClaims of a dump repeat the same few requirements.
    @lru_cache(maxsize=4096)
    def problem(value_as_json: str) -> str | None:
        try:
            return None if program.execute({"self": json.loads(value_as_json, object_hook=_without_nulls)}) else message
        except ValueError:
            return "holds text that is not valid Unicode, or a number that is too large"

    return lambda value: problem(json.dumps(value))


def _without_nulls(mapping: Json) -> Json:
    """Drops nulls, as the API server does before it applies a rule."""
    return {key: value for key, value in mapping.items() if value is not None}
