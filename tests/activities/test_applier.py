"""A claim that is given up is deleted even if its reason cannot be written, unless a drain would need the reason."""

from contextlib import suppress
from unittest.mock import AsyncMock, MagicMock

import pytest

from activities.clients.kube.errors import KubeError
from activities.nodeclaim.applier import Applied, Applier
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.nodeclaim.actions import DeleteClaim
from domain.state.timing import Timing
from tests.support.objects import claim, node


@pytest.mark.parametrize(("its_node", "deleted"), [(None, True), (node(), False)])
async def test_a_policy_that_denies_updates_does_not_keep_a_claim_without_a_node(its_node, deleted):
    kube = AsyncMock(**{"update.side_effect": KubeError(403, "denied"), "get.return_value": claim()})
    applier = Applier(kube, AsyncMock(), AsyncMock(), MagicMock(), MagicMock(), MagicMock())
    giving_up = DeleteClaim(DeletionReason(DeletionCause.LAUNCH_TIMEOUT, "it took too long"))

    with suppress(KubeError):
        await applier.apply(Applied(claim(), its_node, Timing()), [giving_up])

    assert kube.delete.called == deleted
