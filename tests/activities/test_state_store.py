"""What keeps Tenon from buying in a loop counts even while the ConfigMap cannot be written."""

import json
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest

from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError
from activities.clients.kube.state_store import StateStore
from domain.apis.core import ConfigMap
from domain.apis.pause import Pause
from domain.state.learned import STATE_NAME, Avoidance
from tests.support.objects import NOW


@pytest.fixture
def kube():
    kube = AsyncMock(**{"patch.side_effect": KubeError(403, "denied")})
    kube.get.return_value = ConfigMap.model_validate({"metadata": {"name": STATE_NAME}})
    return kube


@pytest.fixture
def cache():
    return ClusterCache(None, "kube-system", frozenset())


def avoiding(plan):
    return lambda state: state.avoiding(Avoidance(plan=plan, until=NOW + timedelta(minutes=3)), NOW)


async def test_refused_lessons_add_up_in_memory_and_are_stored_with_the_next_write(kube, cache):
    store = StateStore(kube, "kube-system", cache.assume)
    for plan in "ab":
        with pytest.raises(KubeError):
            await store.update(avoiding(plan))
    assert [each.plan for each in cache.state.avoided] == ["a", "b"]

    kube.patch.side_effect = None
    await store.update(lambda state: state)

    assert [each["plan"] for each in json.loads(kube.patch.call_args.args[2]["data"]["avoided"])] == ["a", "b"]
    assert cache.state.avoided == ()


async def test_a_pause_that_was_refused_is_never_taken_for_stored(kube, cache):
    store = StateStore(kube, "kube-system", cache.assume)

    with pytest.raises(KubeError):
        await store.update(lambda state: state.model_copy(update={"pauses": (Pause(),)}))

    assert cache.state.pauses == (await store.read()).pauses == ()
