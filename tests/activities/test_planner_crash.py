"""A pod that makes the planner raise is set aside and named, and the other pods still get their nodes."""

from unittest.mock import AsyncMock, MagicMock

from activities.clients.failures import Failures
from activities.provisioning import provisioner
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing
from tests.support.objects import cluster, pod, pool


async def test_the_round_goes_on_without_it(monkeypatch):
    def crashing(given, options, plan=provisioner.plan_provisioning):
        if any(each.name == "odd" for each in given.pods):
            raise ValueError
        return plan(given, options=options)

    monkeypatch.setattr(provisioner, "plan_provisioning", crashing)
    events = MagicMock(backlog=0)
    reader = MagicMock(snapshot=AsyncMock(return_value=cluster(pool(), pod("odd"), pod("web"))), state=State())
    failures = Failures(events, AsyncMock(), Timing())
    steps = provisioner.Provisioner(AsyncMock(), reader, events, AsyncMock(), failures, SchedulingOptions(), Timing())

    planned = await steps.plan_nodes()

    [manifest] = planned.admission.manifests
    assert manifest["metadata"]["annotations"]["tenon/bought-for"] == "pod default/web"
    assert [each.subject for each in failures.current] == ["pod/default/odd"]
    assert [(call.args[0].name, call.args[1]) for call in events.warning.call_args_list] == [("odd", "StepFailed")]
