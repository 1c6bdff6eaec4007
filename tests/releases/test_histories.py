"""A workflow that any release started goes on under today's code, whatever phase the upgrade finds it in."""

import base64
import copy
import json
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from domain.apis.records import Event
from domain.nodeclaim import phases
from tests.releases.phases import PHASES, cuts, missing_phases
from tests.releases.sets import contract_of, histories_of, releases, stored_by
from worker.runtime.temporal_worker import WORKFLOW_RUNNER, WORKFLOWS
from workflows import disruption


async def replay(histories):
    async def each():
        for history in histories:
            yield WorkflowHistory.from_json(history["workflowId"], {"events": history["events"]})

    # In debug mode a task that a busy machine holds up for 2 s is not taken for a deadlock.
    replayer = Replayer(
        workflows=WORKFLOWS, workflow_runner=WORKFLOW_RUNNER, data_converter=pydantic_data_converter, debug_mode=True
    )
    await replayer.replay_workflows(each())


@pytest.mark.timeout(900)
@pytest.mark.parametrize("release", releases())
async def test_every_history_replays_whole_and_cut_at_each_phase(release):
    histories = histories_of(release)

    assert missing_phases(histories, contract_of(release)["workflows"]) == []
    await replay(histories)
    await replay(each for each in cuts(histories).values() if each not in histories)


async def test_a_history_that_took_other_steps_does_not_replay():
    history = cuts(histories_of(releases()[0]))["nodeclaim", "Serving"]

    with pytest.raises(NondeterminismError):
        await replay([json.loads(json.dumps(history).replace("register_node", "another_step"))])


def test_a_set_that_lacks_a_phase_is_noticed():
    histories = [each for each in histories_of(releases()[0]) if "undo_decision" not in json.dumps(each)]

    assert missing_phases(histories, ["disruption"]) == [("disruption", "Undone")]


def test_this_version_has_a_set_and_every_workflow_and_phase_is_looked_for():
    assert version("tenon-autoscaler") in releases(), "run `make histories`"
    assert len(PHASES) == len(WORKFLOWS)
    assert {value for name, value in vars(phases).items() if name in _own_constants(phases)} <= set(PHASES["nodeclaim"])
    shown = re.findall(r'(?:_show|_await_change)\(\s*"(\w+)"', Path(disruption.__file__).read_text())
    assert set() < set(shown) <= set(PHASES["disruption"])


def _own_constants(module):
    return re.findall(r"^([A-Z_]+) = ", Path(module.__file__).read_text(), re.MULTILINE)


@pytest.mark.parametrize("release", releases())
def test_a_set_says_nothing_of_the_machine_that_recorded_it(release):
    text = json.dumps([histories_of(release), stored_by(release)])
    payloads = {base64.b64decode(each).decode() for each in re.findall(r'"data": "([^"]*)"', text)}

    assert not re.findall(r"\d+@[\w.-]+|/(?:tmp|home|Users|root)/|site-packages", " ".join([text, *payloads]))


async def test_a_run_replays_whose_signal_about_evictions_a_worker_of_0_1_0_took_during_an_upgrade():
    def renamed(history):
        event = Event(time=datetime.now(UTC), kind="eviction", object="nodeclaim/a", message="", pods=("default/a",))
        data = base64.b64encode(event.model_dump_json().encode()).decode()
        payloads = {"payloads": [{"metadata": {"encoding": base64.b64encode(b"json/plain").decode()}, "data": data}]}
        for each in (history := copy.deepcopy(history))["events"]:
            if (signal := each.get("workflowExecutionSignaledEventAttributes", {})).get("signalName") == "changed":
                signal |= {"signalName": "evicted", "input": payloads}
        return history

    await replay(renamed(each) for each in histories_of("0.1.0") if each["workflowId"].startswith("nodeclaim/"))
