import random
from datetime import timedelta

import pytest

from domain.apis.duration import format_duration, parse_duration
from domain.apis.formatting import literal
from domain.apis.meta import LabelSelector
from domain.apis.pod import Pod
from domain.apis.quantity import amount_of, format_amount


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "0.5", 500),
        ("cpu", "1e3", 1_000_000),
        ("cpu", "100u", 1),
        ("memory", "1.5Gi", 1_610_612_736),
        ("memory", "129M", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "100m", 1),
        ("memory", "1e300", 2**63 - 1),
    ],
)
def test_a_quantity_is_read_as_kube_scheduler_reads_it(resource, text, amount):
    assert amount_of(resource, text) == amount


@pytest.mark.parametrize("text", ["", "1 Gi", "1GB", "1gi", "-1", "1.2.3", "True", "nan", "\u0661"])
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        amount_of("memory", text)


def test_amounts_and_durations_survive_being_written_and_read():
    rng = random.Random(1)
    for _ in range(500):
        resource, amount = rng.choice(["cpu", "memory", "pods"]), rng.randrange(2000) * rng.choice([1, 1000, 2**20])
        duration = timedelta(seconds=rng.randrange(10**6))
        assert amount_of(resource, format_amount(resource, amount)) == amount
        assert parse_duration(format_duration(duration)) == duration


@pytest.mark.parametrize("text", ["", "5", "1d", "-1h", "1h 30m", "9999999999h", "Never"])
def test_what_is_not_a_duration_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


def test_a_pod_keeps_no_environment_value():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    container = {"env": [{"name": "PASSWORD", "value": "hunter2"}], "args": ["hunter2"]}
    pod = Pod.model_validate(
        {"metadata": {"annotations": applied, "labels": None}, "spec": {"containers": [container]}}
    )
    assert "hunter2" not in repr(pod)


def test_an_invalid_selector_clause_matches_nothing_and_an_empty_selector_everything():
    assert LabelSelector().matches({})
    assert not LabelSelector.model_validate({"matchExpressions": [{"key": "a", "operator": "NotIn"}]}).matches({})


def test_users_text_is_not_markdown():
    assert literal("*a*\n# [b](http://c) <img>") == r"\*a\* \# \[b\](http:\//c) \<img\>"
