"""A release that keeps the name of what it replaced."""

from tests.support.chart import of_kind
from worker.cli.doctor.autoscalers import Deployment


def test_the_doctor_takes_no_part_of_a_release_named_after_karpenter_for_a_rival(render):
    values = {"nameOverride": "karpenter", "controller": {"image": {"repository": "registry.invalid/autoscaler"}}}
    ours = of_kind(render(values), "Deployment")
    theirs = {"metadata": {"name": "old", "labels": {"app.kubernetes.io/name": "karpenter"}}}
    found = [Deployment.model_validate(each) for each in (*ours, theirs)]
    assert (len(ours), [each.name for each in found if each.runs("karpenter")]) == (3, ["old"])
