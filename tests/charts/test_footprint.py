"""`tenon savings` counts on what the chart installs."""

import pytest

from domain.apis.pod import Pod
from domain.pods.requests import pod_requests
from domain.savings.footprint import VOLUME_GIB, footprint_in
from tests.support import objects
from tests.support.chart import of_kind


def pods_of(rendered):
    workloads = of_kind(rendered, "Deployment", "StatefulSet", "DaemonSet", "Job")
    templates = [each["spec"]["template"] for each in workloads for _ in range(each["spec"]["replicas"])]
    return [Pod.model_validate(each) for each in templates]


def needs(pods):
    component = "app.kubernetes.io/component"
    return sorted((pod.labels[component], sorted(pod_requests(pod).items()), pod.spec.tolerations) for pod in pods)


def test_the_estimate_adds_the_pods_and_the_volume_of_the_default_values(render):
    rendered = render()
    claims = [each for it in of_kind(rendered, "StatefulSet") for each in it["spec"]["volumeClaimTemplates"]]
    claims += of_kind(rendered, "PersistentVolumeClaim")

    assert needs(footprint_in(objects.cluster()).pods) == needs(pods_of(rendered))
    assert [each["spec"]["resources"]["requests"]["storage"] for each in claims] == [f"{VOLUME_GIB}Gi"]


@pytest.mark.parametrize("values", [{}, {"nameOverride": "scaler"}])
def test_an_installed_release_is_recognised(render, values):
    own = pods_of(render(values))
    other = objects.pod(labels={"app.kubernetes.io/name": "shop", "app.kubernetes.io/component": "worker"})

    footprint = footprint_in(objects.cluster(own, other))

    assert (footprint.installed, footprint.pods) == (True, own)
