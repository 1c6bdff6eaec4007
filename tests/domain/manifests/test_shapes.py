"""The offline checks against the API server that they stand in for."""

import pytest

from domain.manifests.crd_shapes import crd_shape
from domain.manifests.kinds import KINDS
from domain.manifests.shapes import FieldError, check
from tests.charts.crd_cases import CASES, manifest, misjudged
from worker.cli.plan.files import crd_of


def refusal_of(body, shape):
    try:
        check(body, shape)
    except FieldError as error:
        return str(error)
    return None


@pytest.mark.parametrize("kind", CASES)
def test_karpenter_objects_get_the_verdict_of_the_api_server(kind):
    shape = crd_shape(crd_of(kind))

    wrong = [misjudged(case, refusal_of(manifest(kind, case.changes), shape)) for case in CASES[kind]]

    assert list(filter(None, wrong)) == []


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"price": "1", "priceAdjustment": None}, None),
        ({"price": "1", "priceAdjustment": "+1"}, "cannot both be set"),
        ({"capacity": {"\ud800": 1}}, "not valid Unicode"),
    ],
)
def test_a_rule_takes_a_null_for_unset_and_names_what_it_cannot_read(spec, says):
    body = {"metadata": {"name": "a"}, "spec": {"requirements": [], **spec}}

    refusal = refusal_of(body, crd_shape(crd_of("NodeOverlay")))

    assert says in refusal if says else refusal is None


def checked_fields(shape, schema, schemas, path):
    """Each field that the API has wherever a shape names fields, and whether the shape refuses its name."""
    reference = schema.get("allOf", [schema])[0].get("$ref")
    schema = schemas[reference.rpartition("/")[2]] if reference else schema
    if shape.each and "items" in schema:
        yield from checked_fields(shape.each, schema["items"], schemas, path)
    for name, inner in schema.get("properties", {}).items() if shape.fields else ():
        if name in shape.fields:
            yield f"{path}.{name}", False
            yield from checked_fields(shape.fields[name], inner, schemas, f"{path}.{name}")
        else:
            yield f"{path}.{name}", refusal_of({name: None}, shape) not in (None, refusal_of({}, shape))


async def test_no_field_of_kubernetes_is_taken_for_a_mistake(running_sandbox):
    refused = {}
    not_built_in = {KINDS["VerticalPodAutoscaler"].api_version}
    for version in {kind.api_version for kind in KINDS.values() if kind.shape} - not_built_in:
        document = await running_sandbox.kube.request(
            "GET", f"/openapi/v3/api{'s' if '/' in version else ''}/{version}"
        )
        schemas = document["components"]["schemas"]
        for name, kind in KINDS.items():
            if kind.api_version == version:
                (schema,) = (each for title, each in schemas.items() if title.endswith(f".{name}"))
                refused |= checked_fields(kind.shape, schema, schemas, name)

    assert "Job.spec.template.spec.containers.resources.claims" in refused
    assert [path for path, is_refused in refused.items() if is_refused] == []
