"""Which NodePool a refusal names, when there are several."""

import re

import pytest

from domain.apis import names
from tests.domain.scheduling.builders import plan, refused
from tests.support.objects import container, pod, pool, taint

SMALL, LARGE = ["g6-standard-2"], ["g6-standard-8"]
WANTS_LARGE = {names.INSTANCE_TYPE: "g6-standard-8"}


def other(**more):
    return pool("other", weight=9, **more)


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([other(), pool("a", plans=SMALL), pod(nodeSelector={names.NODE_POOL: "a", **WANTS_LARGE})], ["a"]),
        (
            [other(), pool("a", plans=SMALL, labels={"team": "a"}), pod(nodeSelector={"team": "a", **WANTS_LARGE})],
            ["a"],
        ),
        ([other(plans=SMALL, taints=[taint("x")]), pool("a", plans=SMALL), pod(nodeSelector=WANTS_LARGE)], ["a"]),
        ([other(plans=SMALL), pool("a", plans=LARGE), pod(cpu="12")], ["a"]),
        ([other(), pool("a", taints=[taint("x")]), pod(nodeSelector={names.NODE_POOL: "a"})], ["a"]),
        ([other(plans=SMALL, taints=[taint("x")]), pool("a", plans=SMALL), pod(cpu="3")], ["a"]),
        (
            [other(replicas=1), pool("a", replicas=1), pool("b"), pod(nodeSelector={names.NODE_POOL: "a"})],
            ["b", "a"],
        ),
        # Either pool may be the one that was meant.
        ([other(taints=[taint("x")]), pool("a", plans=SMALL), pod(nodeSelector=WANTS_LARGE)], ["other", "a"]),
        (
            [
                other(plans=SMALL),
                pool("a", plans=["g2-gpu-rtx4000a1-s"], taints=[taint("gpu")]),
                pod(containers=[container(requests={"nvidia.com/gpu": 1})]),
            ],
            ["other", "a"],
        ),
    ],
)
def test_a_refusal_names_the_pool_that_came_closest(objects, named):
    assert re.findall(r"NodePool (\w+)", refused(plan(objects))["web-0"]) == named
