"""What `tenon status` shows, and how it fits a terminal."""

import pytest

from domain.apis import names
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.support.objects import claim, cluster, node, opened, pod, pool, replicas
from worker.cli.session import Look
from worker.cli.status.layout import Page
from worker.cli.status.report import Answers, cluster_json
from worker.cli.status.view import show_status


def name(number):
    return f"lke123456-654{number:03}-0a1b2c3d0000"


def status(count, *more):
    served = [each for number in range(count) for each in opened(claim(name(number)))]
    fixed = node("system", labels={"lke.linode.com/pool-id": "7"}, unschedulable=True)
    objects = pool(limits={"cpu": "16"}), served, fixed, pod(cpu="2", node=name(0)), *more
    look = Look(cluster(*objects), State(), SchedulingOptions())
    found = {"cluster": {"name": "prod", "context": ""}, **cluster_json(look, Answers(), [])}
    for each in found["nodes"]:
        each["kubeletVersion"] = "v1.34.1"
    return found


def lines(found, page):
    print(text := "\n".join(each.plain for each in show_status(found, page)))
    return text.splitlines()


@pytest.mark.parametrize("width", [80, 120, None])
def test_each_node_has_its_bars_and_version_on_one_line(width):
    shown = lines(status(2, replicas("huge", 3, cpu="96")), Page(width))

    [row] = [line for line in shown if line.startswith(name(0))]
    assert all(words in row for words in ("g6-standard-4", "##.", "50%", "v1.34.1", "Ready"))
    assert all(line.isascii() and len(line) <= (width or 999) for line in shown)
    text = " ".join(" ".join(shown).split())
    for words in ("Cluster prod", "Fixed LKE pool 7", "cordoned", "50% 8 of 16", "3 pods of default/huge", "96 CPUs"):
        assert words in text


def test_a_fixed_node_shows_how_far_its_migration_has_come():
    old = node("old", labels={"lke.linode.com/pool-id": "8"}, meta={"annotations": {names.MIGRATION: "drained"}})

    [row] = [line for line in lines(status(1, old), Page(120)) if line.startswith("old")]

    assert ("migration drained" in row, "Ready" in row) == (True, False)


def test_a_live_view_of_250_nodes_fits_the_screen_and_keeps_the_unusual_ones():
    shown = lines(status(250), Page(80, 24, unicode=True))

    assert len(shown) <= 24
    assert any("cordoned" in line for line in shown)
    assert "more do not fit" in shown[-1]


def test_a_long_wait_and_a_blocked_drain_are_stuck_and_a_new_claim_is_not():
    now = cluster().now.isoformat()
    waiting = {"conditions": [{"type": "Launched", "status": "Unknown", "message": "Linode is busy"}]}
    draining = opened(claim("held", meta={"annotations": {names.RETIRING: "Drifted"}}))
    protected = pod("db", node="held", meta={"annotations": {names.DO_NOT_DISRUPT: "true"}})

    found = status(1, claim("old", status=waiting), claim("new", meta={"creationTimestamp": now}), draining, protected)

    held, old = found["stuck"]
    assert (old["object"], old["state"], old["why"]) == ("nodeclaim/old", "Launching", "Linode is busy")
    assert (held["object"], "default/db" in held["why"]) == ("nodeclaim/held", True)
    assert "Stuck" in lines(found, Page(80))
