"""Seeded sequences of faults, and proof that they notice when a safeguard is taken out of the decisions."""

from collections import Counter
from dataclasses import replace

import pytest

from domain.cloudprovider.machine import Search
from domain.nodeclaim import drain, launch, termination
from tests.domain.nodeclaim.drain_race import DrainRace
from tests.domain.nodeclaim.launch_race import LaunchRace

SEQUENCES = {LaunchRace: 6500, DrainRace: 4000}
REACHED = {
    LaunchRace: {"launched", "released", "released after buying", "deleted", "deletion failed"}
    | {"stamp lost", "landed unseen", "create 2"},
    DrainRace: {"paused", "refused", "late pod", "deadline", "deadline after a pause"},
}


def run(race):
    reached = Counter()
    for seed in range(SEQUENCES[race]):
        try:
            reached.update(["sequences", *race(seed).run()])
        except AssertionError as error:
            error.add_note(f"Repeat it with {race.__name__}({seed}).run()")
            raise
    return reached


def test_over_ten_thousand_sequences_of_faults_keep_every_property():
    reached = {race: run(race) for race in SEQUENCES}

    assert sum(each["sequences"] for each in reached.values()) >= 10_000
    rare = [name for race in REACHED for name in {"crash", "overlap", *REACHED[race]} if reached[race][name] < 10]
    assert not rare


def test_without_the_look_before_a_second_create_two_machines_are_bought(monkeypatch):
    decide = launch.decide_launch

    def blind(seen, search, *more):
        sent = (record := launch.launch_record(seen.claim)) and record.outcome == "sent"
        return decide(seen, replace(search, machines=()) if sent else search, *more)

    monkeypatch.setattr(launch, "decide_launch", blind)
    with pytest.raises(AssertionError, match="two machines"):
        run(LaunchRace)


def test_without_the_settling_time_a_late_write_is_missed(monkeypatch):
    monkeypatch.setattr(Search, "is_conclusive", lambda *_: True)
    with pytest.raises(AssertionError, match=r"two machines|left a machine"):
        run(LaunchRace)


def test_without_compare_and_set_an_attempt_that_timed_out_buys_too(monkeypatch):
    monkeypatch.setattr(launch, "stamp", lambda claim, record, also: [launch.do.annotate(record.to_annotation())])
    with pytest.raises(AssertionError, match=r"two machines|left a machine"):
        run(LaunchRace)


def test_without_the_pause_check_a_drain_goes_on_during_a_pause(monkeypatch):
    decide = drain.decide_drain
    monkeypatch.setattr(drain, "decide_drain", lambda request, pods, pauses, *more: decide(request, pods, (), *more))
    with pytest.raises(AssertionError, match="during a pause"):
        run(DrainRace)


def test_without_stopping_the_clock_a_pause_uses_up_the_grace_period(monkeypatch):
    monkeypatch.setattr(termination, "stop_clock", lambda *_: {})
    with pytest.raises(AssertionError, match="paused time counted"):
        run(DrainRace)


def test_without_the_wait_for_late_pods_a_machine_is_deleted_under_one(monkeypatch):
    decide = drain.decide_drain
    monkeypatch.setattr(drain, "decide_drain", lambda request, *more: decide(replace(request, settles_at=None), *more))
    with pytest.raises(AssertionError, match="under a pod"):
        run(DrainRace)
