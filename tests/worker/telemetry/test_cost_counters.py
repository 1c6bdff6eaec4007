"""Each hour of a Linode is counted once, whatever happens to its claim."""

from datetime import UTC, datetime

import pytest

from activities.clients.telemetry.instruments import REGISTRY
from tests.domain.nodeclaim import scenes
from tests.support.objects import CATALOG
from worker.telemetry.cost_counters import CostCounters


def billed():
    labels = {"nodepool": "default", "instance_type": "g6-standard-4"}
    return REGISTRY.get_sample_value("tenon_billed_dollars_total", labels) or 0


def test_a_claim_that_is_seen_again_or_recycled_adds_only_its_new_linodes_hour():
    counters, before = CostCounters(lambda: CATALOG), billed()
    counters.lead(True)
    first = scenes.bought(sent_at=datetime.now(UTC))

    counters.count(scenes.claim(annotations=first))
    counters.count(scenes.claim(annotations=first))
    recycled = scenes.bought(replaced_at=datetime.now(UTC))
    counters.count(scenes.claim(annotations=recycled))
    assert billed() - before == pytest.approx(0.072)

    counters.count(scenes.claim(annotations=recycled, instance=2))
    assert billed() - before == pytest.approx(0.144)
