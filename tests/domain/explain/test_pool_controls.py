"""How a pool's time zone, rate and sleep are read, and what the commands say of them."""

from datetime import UTC, datetime, timedelta

import pytest

from domain.apis import names
from domain.apis.names import MAX_DISRUPTIONS, SLEEP_DURATION, SLEEP_SCHEDULE, TIME_ZONE
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import controls_of
from domain.disruption.deadlines import until_next_deadline
from domain.disruption.sleep import SleepChanges, sleep_changes
from domain.explain.notes import about_claim, feature_notes
from domain.explain.pool_controls import controls_json
from domain.explain.statuses import pool_conditions
from domain.scheduling.features import prepared
from domain.scheduling.scheduler import plan_provisioning
from domain.scheduling.sleep_records import sleep_records
from domain.state.learned import State
from domain.state.timing import Timing
from tests.domain.disruption.scenes import OPTIONS, drifted, machine, move, pool
from tests.support.manifests import deployment, node_class, node_pool
from tests.support.objects import NOW, cluster, pod
from tests.worker.cli.plan.test_command import EXAMPLES, planned

# NOW is 13:00 on a Monday in Berlin.
ASLEEP = {SLEEP_SCHEDULE: "0 10 * * *", SLEEP_DURATION: "6h"}
FREEZE = {"nodes": "0", "schedule": "0 13 * * mon", "duration": "30m"}


def annotated(annotations, **more):
    return pool(meta={"annotations": annotations}, **more)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("2/1h", "2/1h"),
        (" 2 / 1h", "2/1h"),
        ("2/h", "2/1h"),
        ("2/1d", "2/24h"),
        ("0/1d12h", "0/36h"),
        ("1/90s", "1/1m30s"),
    ],
)
def test_a_rate_is_read_as_people_write_it(text, read):
    assert str(controls_of(annotated({MAX_DISRUPTIONS: text})).rate) == read


@pytest.mark.parametrize("zone", ["Europe/Berlin", "CET", "UTC", "Etc/GMT-2", "Asia/Tokyo "])
def test_a_zone_is_any_iana_name(zone):
    controls = controls_of(annotated({TIME_ZONE: zone}))

    assert (str(controls.zone), controls.problem) == (zone.strip(), "")


@pytest.mark.parametrize(
    ("annotations", "schedule", "told"),
    [
        *(
            ({TIME_ZONE: zone}, None, '"Europe/Berlin"')
            for zone in ("", "../etc", "+02:00", "Europe", "localtime", "\0")
        ),
        ({TIME_ZONE: "asia/tokyo"}, None, 'write "Asia/Tokyo"'),
        *(({MAX_DISRUPTIONS: rate}, None, '"2/1h"') for rate in ("", "2", "2/0s", "-1/1h", "10%/1h", "2/1", "5000/1h")),
        *(({SLEEP_SCHEDULE: cron}, None, '"0 20 * * mon-fri"') for cron in ("", "20:00", "0 25 * * *", "0 0 30 2 *")),
        *(({SLEEP_DURATION: text}, None, '"12h"') for text in ("", "0", "-1h", "12", "99999999h", None)),
        *(
            ({key: "Asia/Tokyo"}, None, f"write {TIME_ZONE}")
            for key in ("tenon/timezone", "tenon/time_zone", "tenon/timeZone", "tenon/tz", "tenon.io/time-zone")
        ),
        ({"tenon/max-disruption": "2/1h"}, None, f"write {MAX_DISRUPTIONS}"),
        ({"tenon/sleep-shedule": "0 10 * * *"}, None, f"write {SLEEP_SCHEDULE}"),
        ({"tenon/sleep_duraton": "1h"}, None, f"write {SLEEP_DURATION}"),
        ({SLEEP_SCHEDULE: None}, None, '"0 20 * * mon-fri"'),
        ({SLEEP_SCHEDULE: "TZ=UTC 0 10 * * *"}, None, TIME_ZONE),
        ({}, "CRON_TZ=Europe/Berlin 0 9 * * *", TIME_ZONE),
        ({}, "61 * * * *", '"0 20 * * mon-fri"'),
    ],
)
def test_what_cannot_be_read_is_reported_and_stops_disruption_and_sleep_but_no_launch(annotations, schedule, told):
    written = {key: text for key, text in {**ASLEEP, **annotations}.items() if text is not None}
    budget = {"nodes": "100%", **({"schedule": schedule, "duration": "1h"} if schedule else {})}
    made = cluster(annotated(written, budgets=[budget]), machine("empty"), drifted("old", cpu="3"), pod(cpu="6"))

    [problem] = [each for each in pool_conditions(made.node_pools[0], made, State()) if each.status == "False"]

    assert (problem.type, told in problem.message) == ("DisruptionHealthy", True)
    assert (move(made), sleep_changes(made, ())) == (None, SleepChanges())
    assert len(plan_provisioning(made, OPTIONS).launches) == 1


@pytest.mark.parametrize(
    "budget",
    [{"schedule": "0 8 * * *"}, {"duration": "1h"}, {"nodes": "x"}, {"reasons": ["Old"]}, FREEZE | {"duration": "x"}],
)
def test_any_unreadable_budget_stops_sleep_as_the_condition_says(budget):
    made = cluster(annotated(ASLEEP, budgets=[budget]), machine("a"))

    [problem] = [each for each in pool_conditions(made.node_pools[0], made, State()) if each.status == "False"]

    assert (problem.reason, "does not sleep" in problem.message) == ("InvalidBudget", True)
    assert sleep_changes(made, ()) == SleepChanges()


def test_no_other_annotation_is_taken_for_a_misspelt_one():
    keys = [key for key in vars(names).values() if str(key).startswith("tenon/") and key != TIME_ZONE]
    written = dict.fromkeys([*keys, "example.com/timezone", "tenon/expire"], "x") | ASLEEP | {MAX_DISRUPTIONS: "1/h"}

    assert controls_of(annotated(written)).problem == ""


@pytest.mark.parametrize(("own", "sleeps"), [({}, False), ({TIME_ZONE: "UTC"}, True)])
def test_a_zone_that_is_only_in_the_template_stops_sleep(own, sleeps):
    wire = annotated(ASLEEP | own).to_wire()
    wire["spec"]["template"]["metadata"]["annotations"] = {TIME_ZONE: "Asia/Tokyo"}

    assert bool(controls_of(NodePool.model_validate(wire)).sleep) == sleeps


@pytest.mark.parametrize(("zone", "frozen", "minutes"), [("Europe/Berlin", True, 30), ("UTC", False, 60)])
def test_a_budget_is_read_in_the_pools_zone_and_wakes_the_worker_when_it_changes(zone, frozen, minutes):
    made = cluster(annotated({TIME_ZONE: zone}, budgets=[FREEZE]), machine("empty"))

    assert (move(made) is None) == frozen
    assert until_next_deadline(made, State(), OPTIONS, Timing()) == timedelta(minutes=minutes)
    assert f"budget {'ends' if frozen else 'begins'} at" in next(iter(feature_notes(made)))


def test_each_is_told_with_the_next_time_that_it_changes():
    evening = {SLEEP_SCHEDULE: "0 20 * * mon-fri", SLEEP_DURATION: "12h"}
    dev = annotated({TIME_ZONE: "Europe/Berlin", MAX_DISRUPTIONS: "1/1h", **evening}, budgets=[FREEZE])
    state = State(disruptions={"default": {"gone": NOW - timedelta(minutes=15)}})
    made = prepared(cluster(dev, machine("a")), state)

    sentences, told = list(about_claim(made.node_claims[0], made)), controls_json(dev, made)

    times = [told["budgetsChangeAt"], told["maxDisruptions"]["changesAt"], told["sleep"]["changesAt"]]
    assert times == ["2026-01-05T12:30:00Z", "2026-01-05T12:45:00Z", "2026-01-05T19:00:00Z"]
    assert all(time in sentence for time, sentence in zip(times, sentences, strict=True))
    assert "Mon 20:00 in Europe/Berlin" in sentences[2]
    assert list(feature_notes(made)) == [f"{sentence}." for sentence in sentences]


def test_a_plain_karpenter_pool_is_affected_by_none_of_them():
    made = prepared(cluster(pool(budgets=[FREEZE]), drifted("a", cpu="3")), State(disruptions={"default": {"b": NOW}}))

    assert move(made)[:2] == ("Drifted", ["a"])
    assert (sleep_changes(made, ()), sleep_records({}, made), list(feature_notes(made))) == (SleepChanges(), {}, [])


def test_tenon_plan_buys_nothing_for_a_pool_that_is_asleep_now():
    dev = node_pool()
    dev["metadata"]["annotations"] = {SLEEP_SCHEDULE: f"0 {datetime.now(UTC).hour} * * *", SLEEP_DURATION: "3h"}

    plan = planned(node_class(), dev, deployment())

    assert (plan["launch"], "is asleep until" in plan["unschedulable"][0]["reason"]) == ([], True)


def test_tenon_plan_names_all_three_for_the_example():
    notes = " ".join(planned(options=["-f", EXAMPLES / "nodepool.yaml", EXAMPLES / "office-hours.yaml"])["notes"])

    assert all(words in notes for words in ("time zone Europe/Berlin", "2/1h", "sleep"))
