"""The API server and `tenon plan` judge a CapacityBuffer alike."""

from domain.manifests.crd_shapes import crd_shape
from domain.manifests.shapes import FieldError, check
from tests.charts.test_crds import refusal_of, try_out
from worker.cli.plan.files import crd_of

TEMPLATE = {"podTemplateRef": {"name": "web"}}
WORKLOAD = {"scalableRef": {"kind": "Deployment", "name": "web"}}
VALID = [{**TEMPLATE, "replicas": 0}, {**TEMPLATE, "limits": {"cpu": "2"}}, {**WORKLOAD, "percentage": 150}]
INVALID = [{**TEMPLATE, "percentage": 5}, {**TEMPLATE, **WORKLOAD, "replicas": 1}, {**WORKLOAD, "replicas": -1}]


def is_valid_offline(buffer):
    try:
        check(buffer, crd_shape(crd_of("CapacityBuffer")))
    except FieldError:
        return False
    return True


async def test_each_rule_accepts_and_refuses_what_it_should(running_sandbox):
    head = {"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "case"}}
    for spec in (*VALID, *INVALID):
        buffer = {**head, "spec": spec}
        accepted = await refusal_of(try_out(running_sandbox, buffer)) is None
        assert accepted == is_valid_offline(buffer) == (spec in VALID), spec
