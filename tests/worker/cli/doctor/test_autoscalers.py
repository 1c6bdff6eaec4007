import pytest

from worker.cli.doctor.autoscalers import Deployment


@pytest.mark.parametrize(
    ("container", "spec", "runs"),
    [
        ({"image": "example.org/karpenter:1"}, {}, True),
        ({"image": "example.org/karpenter:1"}, {"replicas": 0}, False),
        ({"image": "example.org/karpenter/web"}, {}, False),
        ({}, {}, False),
    ],
)
def test_a_deployment_runs_the_program_that_its_image_names(container, spec, runs):
    template = {"spec": {"containers": [container]}}
    deployment = Deployment.model_validate({"metadata": {"name": "a"}, "spec": {"template": template, **spec}})

    assert deployment.runs("karpenter") == runs
