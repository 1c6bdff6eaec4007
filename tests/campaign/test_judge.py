"""Each of the judge's rules fires on the smallest story that breaks it, and not on its lawful twin."""

import base64
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from sandbox.linode.server import Call
from tests.campaign.judge import reading as read
from tests.campaign.judge.ending import Ending, loose_ends
from tests.campaign.judge.recorder import Change
from tests.campaign.judge.safety import Safety
from tests.campaign.judge.secrets import leaked_secrets
from tests.campaign.judge.spending import judge_ledger
from tests.campaign.judge.starvation import starved_pods
from tests.campaign.judge.waste import wasted_machines
from tests.campaign.run import FAULTS, Script
from tests.campaign.variants import GATES, OPT_INS

VCPUS, PRICES = {"small": 2}, {"small": 0.04}
RETIRING, FOREIGN = {read.RETIRING: "Drifted"}, {read.FOREIGN: "true"}


def made(kind, name, *true, labels=None, notes=None, deleting=False, status=None, **spec):
    metadata = {"name": name, "uid": f"uid-{name}", "labels": labels or {}, "annotations": notes or {}}
    conditions = [{"type": each, "status": "True", "reason": "EvictionByEvictionAPI"} for each in true]
    return {
        "kind": kind,
        "metadata": metadata | ({"deletionTimestamp": "now"} if deleting else {}),
        "spec": spec,
        "status": {"conditions": conditions, **(status or {})},
    }


def pod(name="web-1", *true, on="a", **more):
    return made("Pod", name, "Ready", *true, labels={"app": "web"}, status={"phase": "Running"}, nodeName=on, **more)


def evicted(name="web-1", **more):
    return pod(name, "DisruptionTarget", deleting=True, **more)


def node(name="a", **more):
    return made("Node", name, "Ready", providerID=name, **more)


def claim(name="a", *true, **more):
    labels, status = {read.NODE_POOL: "p", read.PLAN: "small"}, {"nodeName": name, "providerID": name}
    return made("NodeClaim", name, "Initialized", "Ready", *true, status=status, **{"labels": labels, **more})


def web(replicas):
    return made("Deployment", "web", replicas=replicas, template={"spec": {"nodeSelector": {read.NODE_POOL: "p"}}})


def pause(pool=""):
    return {**made("ConfigMap", read.PAUSE_MARK), "data": {"nodePool": pool}}


def gone(obj):
    return {**obj, "gone": True}


def changes(objects):
    return [Change(place, each["kind"], each, "gone" in each) for place, each in enumerate(objects)]


POOL = made("NodePool", "p", limits={"cpu": "4"}, disruption={"budgets": [{"nodes": "1"}]}, template={"metadata": {}})
START = [POOL, web(2), claim(), claim("b"), node(), node("b"), pod(), pod("web-2", on="b")]
PDB = made("PodDisruptionBudget", "web", minAvailable=1)
PROTECTED = {read.DO_NOT_DISRUPT: "true"}
REPLACING = {read.DECISION: json.dumps({"candidates": [{"claim": "a"}]})}
UNINITIALIZED = made("NodeClaim", "a", deleting=True, status={"nodeName": "a"})
STARTING = made("Pod", "web-3", labels={"app": "web"}, nodeName="b")
STORIES = {
    "a machine deleted under a pod": ("pod killed", [gone(node())], [evicted(), gone(evicted()), gone(node())]),
    "or under one that is still stopping": ("pod killed", [evicted(), gone(node())], [evicted()]),
    "a pod deleted, not evicted": ("pod deleted", [pod(deleting=True)], [web(1), web(2), pod(deleting=True)]),
    "or after a scale-down that a waiting pod has met": (
        "pod deleted",
        [web(3), pod("web-3", on=""), web(2), gone(pod("web-3", on="")), pod(deleting=True)],
        [web(3), pod("web-3", on=""), web(1), web(2), gone(pod("web-3", on="")), pod(deleting=True)],
    ),
    "a PDB": (
        "pdb",
        [PDB, evicted(), evicted("web-2", on="b")],
        [PDB, evicted(), pod("web-3", on="b"), evicted("web-2", on="b")],
    ),
    "or one that the undoing of a surge gets round": (
        "pdb",
        [made("PodDisruptionBudget", "web", minAvailable=2), STARTING, pod(deleting=True)],
        [made("PodDisruptionBudget", "web", minAvailable=2), pod("web-3", on="b"), pod(deleting=True)],
    ),
    "a spending cap": (
        "limit",
        [made("NodePool", "p", notes={"tenon/max-hourly-price": "0.1"}), claim("c")],
        [made("NodePool", "p", notes={"tenon/max-hourly-price": "0.13"}), claim("c")],
    ),
    "a protected pod": ("do-not-disrupt", [evicted(notes=PROTECTED)], [web(1), pod(notes=PROTECTED, deleting=True)]),
    "a budget": (
        "budget",
        [claim(notes=RETIRING), claim("b", "DisruptionReason")],
        [claim("a", "InstanceTerminating", notes=RETIRING), claim("b", "DisruptionReason")],
    ),
    "a limit": ("limit", [claim("c")], [claim("c", notes=REPLACING)]),
    "or one that a replacement leaves passed": (
        "limit",
        [claim("c", notes=REPLACING), claim("c")],
        [claim("c", notes=REPLACING), claim("c", notes=RETIRING)],
    ),
    "an eviction in a pause": ("pause", [pause(), evicted()], [pause(), gone(pause()), evicted()]),
    "or in its pool's": ("pause", [pause("p"), evicted()], [pause("q"), evicted()]),
    "or from a node that was given up on": (
        "pause",
        [pause(), UNINITIALIZED, evicted()],
        [pause(), UNINITIALIZED, made("Node", "a"), evicted()],
    ),
    "a deletion in a pause": (
        "pause",
        [claim(notes=RETIRING), pause(), claim(notes=RETIRING, deleting=True)],
        [claim(notes=RETIRING, deleting=True), pause(), evicted()],
    ),
    "a sound node deleted": ("node lost", [claim(deleting=True)], [claim(notes=RETIRING, deleting=True)]),
    "a foreign Node": (
        "foreign",
        [node("x", labels=FOREIGN, taints=[{"key": read.DISRUPTED}])],
        [node("x", labels=FOREIGN, taints=[{"key": "tenant"}])],
    ),
    "a foreign pod": ("foreign", [node(labels=FOREIGN), evicted()], [node(labels=FOREIGN)]),
    "a foreign claim": (
        "foreign",
        [claim("x", labels=FOREIGN), claim("x", labels=FOREIGN, notes=RETIRING)],
        [claim("x", labels=FOREIGN)],
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_rule_of_safety(story):
    rule, unlawful, lawful = STORIES[story]

    assert [each.rule for each in Safety(set(), VCPUS, PRICES).follow(changes(START + unlawful)).breaches] == [rule]
    assert Safety(set(), VCPUS, PRICES).follow(changes(START + lawful)).breaches == []


def test_what_follows_from_a_machine_taken_from_outside_is_no_breach():
    story = [PDB, gone(node()), gone(pod()), claim(deleting=True), evicted("web-2", on="b")]

    assert Safety({"a"}, VCPUS, PRICES).follow(changes(START + story)).breaches == []


def create(key="uida", delay=0, status=200):
    return Call(100, "POST", "/pools", "create_pool", {"tags": [f"tenon/claim={key}"]}, status, 100 + delay)


RESTORED = {**claim(), "metadata": {**claim()["metadata"], "uid": "new"}}


@pytest.mark.parametrize(
    ("ledger", "rules", "surplus"),
    [
        ([create(), create("uidb")], [], (0, 0)),
        ([create(status=500), create()], [], (0, 0)),
        ([create(delay=5), create()], ["bought twice"], (1, 0)),
        ([create(delay=7), create()], [], (0, 1)),
        ([create(), create("new")], ["bought twice"], (1, 0)),
        ([Call(0, "GET", "/pools/7", "get_pool", {}), Call(0, "DELETE", "/pools/77", "delete_pool", {})], [], (0, 0)),
        ([Call(0, "DELETE", "/pools/7", "delete_pool", {}, 500)], ["foreign"], (0, 0)),
    ],
)
def test_the_ledger(ledger, rules, surplus):
    found = judge_ledger(ledger, changes([*START, RESTORED]), foreign_ids={"7"}, settle_seconds=6)

    assert [each.rule for each in found.breaches] == rules
    assert (found.surplus_within, found.surplus_beyond) == surplus


WORKFLOWS = ["scheduling", "housekeeping", "nodeclaim/a"]
AT_REST = Ending(["a"], [claim()], [node()], WORKFLOWS, [pod()], [web(1)], [POOL], VCPUS)
EDITED = made("NodePool", "p", template={"metadata": {"labels": {"revision": "2"}}})
FULL = made("NodePool", "p", limits={"cpu": "2"}, template={"metadata": {}})


@pytest.mark.parametrize(
    ("difference", "rules"),
    [
        ({}, []),
        ({"machines": ["a", "b"], "nodes": [node(), node("b")]}, ["leak"]),
        ({"machines": [], "nodes": []}, ["unmatched"]),
        ({"nodes": []}, ["unmatched"]),
        ({"nodes": [node(), node("b")]}, ["unmatched"]),
        ({"claims": [claim(), claim()]}, ["unmatched"]),
        ({"workflows": WORKFLOWS[:2]}, ["unmatched"]),
        ({"workflows": [*WORKFLOWS, "disruption/x"]}, ["unmatched"]),
        ({"claims": [claim(notes=RETIRING)]}, ["stuck"]),
        ({"nodes": [node(taints=[{"key": "tenon/opening"}])]}, ["stuck"]),
        ({"pools": [EDITED]}, ["stuck"]),
        ({"pools": [EDITED], "pods": [pod(notes=PROTECTED)]}, []),
        ({"deployments": [web(2)]}, ["pending"]),
        ({"deployments": [web(2)], "pools": [FULL]}, []),
        ({"pods": [], "pools": [FULL]}, ["pending"]),
    ],
)
def test_the_ending(difference, rules):
    assert [each.rule for each in loose_ends(replace(AT_REST, **difference))] == rules


def test_a_secret_is_found_plain_or_in_base64():
    secret = "0123456789abcdef0123456789abcdef"
    hiding = {f"log {count}": base64.b64encode(b"x" * count + secret.encode() + b"y") for count in range(3)}

    found = leaked_secrets({"it": secret}, {**hiding, "history": f"a{secret}b".encode(), "clean": secret[:9].encode()})

    assert [each.detail for each in found] == [f"it is in {place}" for place in (*hiding, "history")]


def timed(*story):
    return [Change(at, each["kind"], each, "gone" in each, at) for at, each in story]


def fault_in(pool):
    return {**made("ConfigMap", f"{read.FAULT_MARK}1"), "data": {"nodePool": pool}}


WAITING, BOUND = (pod(on=on, nodeSelector={read.NODE_POOL: "p"}) for on in ("", "a"))


@pytest.mark.parametrize(
    ("story", "rules"),
    [
        ([(0, fault_in("q")), (1, WAITING), (125, BOUND)], ["starved"]),
        ([(0, fault_in("q")), (1, WAITING), (125, gone(fault_in("q")))], ["starved"]),
        ([(0, fault_in("q")), (1, WAITING), (100, BOUND), (300, gone(fault_in("q")))], []),
        ([(0, fault_in("p")), (1, WAITING), (125, BOUND)], []),
        ([(0, POOL), (0, fault_in("q")), (1, WAITING), (125, BOUND)], []),
        ([(0, WAITING), (50, fault_in("q")), (125, BOUND)], []),
    ],
)
def test_starvation(story, rules):
    assert [each.rule for each in starved_pods(timed(*story))] == rules


def in_vain(*times):
    return [(at + step, each) for at in times for step, each in enumerate((claim(f"c{at}"), gone(claim(f"c{at}"))))]


@pytest.mark.parametrize(
    ("story", "rules"),
    [
        (in_vain(0, 10, 20, 30), ["waste"]),
        (in_vain(0, 10, 20), []),
        (in_vain(0, 10, 20, 55), []),
        (in_vain(0, 10, 20, 55, 65), ["waste"]),
        ([*in_vain(0, 10), (15, BOUND), *in_vain(20, 30)], []),
        ([(0, web(1)), *in_vain(0, 10), (15, web(0)), *in_vain(20, 30)], []),
        ([(at, claim(f"c{at}")) for at in range(5)], []),
    ],
)
def test_waste(story, rules):
    bought = {read.name(each) for _, each in story}

    assert [each.rule for each in wasted_machines(timed(*story), bought, stop_seconds=30)] == rules


def test_thirty_seeds_deal_every_fault_and_variant_and_a_seed_always_deals_the_same():
    scripts = [Script.long(seed) for seed in range(1, 31)]

    assert scripts == [Script.long(seed) for seed in range(1, 31)]
    assert {kind for each in scripts for kind in each.faults} == set(FAULTS)
    assert {name for each in scripts for name in each.variant.names} == {
        *GATES,
        *OPT_INS,
        "lke mode",
        "instance mode",
        "standard tier",
        "enterprise tier",
    }


def test_the_judge_imports_nothing_of_the_product():
    modules = ", ".join(f"tests.campaign.judge.{each.stem}" for each in Path(read.__file__).parent.glob("*.py"))
    code = f"import sys, {modules}; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True).split()

    assert not {"domain", "activities", "workflows", "worker"}.intersection(loaded)
