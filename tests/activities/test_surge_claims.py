from types import SimpleNamespace

from activities.drain.surge import _any_asks
from domain.apis.launch_record import LaunchRecord
from tests.domain.pods.test_surge import web
from tests.support.objects import claim


def test_a_claim_that_was_restored_without_a_status_still_moves_its_pods_by_surge():
    record = LaunchRecord(claim_uid="restored", outcome="created", node_name="old")
    restored = claim("a", meta={"uid": "restored", "annotations": record.to_annotation()})
    cache = SimpleNamespace(
        node_claims=SimpleNamespace(objects={"a": restored}), node_pools=SimpleNamespace(objects={})
    )

    assert not restored.status.node_name
    assert _any_asks(SimpleNamespace(cache=cache), [web("a", node="old")])
    assert not _any_asks(SimpleNamespace(cache=cache), [web("a", node="another")])
