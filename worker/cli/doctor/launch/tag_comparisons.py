"""Compares the tags that Linode shows with those that Tenon gave the machine."""

from collections.abc import Iterator, Sequence

from domain.apis import names
from domain.apis.formatting import some_of
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import (
    Ownership,
    distinct_tags,
    instance_tags,
    lke_pool_tags,
    ownership_tags,
    tags_not_in,
)
from domain.state.cluster import Cluster
from worker.cli.doctor.findings import Finding, failed, ok, skipped, warning
from worker.cli.doctor.launch.observed import LinodeView

_UNRESTRICTED = "check that LINODE_TOKEN's user is unrestricted, and that nothing else rewrites tags"
_MOST_NAMED = 20


def dropped_tags(claim: NodeClaim) -> Iterator[Finding]:
    """Yields what the worker noted of the reply to its create call, which takes no token to read."""
    if (record := launch_record(claim)) and record.dropped_tags:
        message = f"Linode made the machine without the tags {some_of(record.dropped_tags, _MOST_NAMED)}"
        meaning = "Tenon adds them with a second call, but could not find a machine whose create call got no reply"
        yield failed(f"{message}, where Tenon assumed that it keeps all. {meaning}", _UNRESTRICTED)


def compare_tags(view: LinodeView, cluster: Cluster) -> Iterator[Finding]:
    claim = view.claim
    node_class = cluster.node_class(claim.spec.node_class_ref.name)
    users = node_class.spec.tags if node_class else ()
    title, lke_pool = f"Linode {view.instance.id}", view.lke_pool
    if lke_pool is None:
        uid = next((each.metadata.uid for each in cluster.namespaces if each.name == "kube-system"), "")
        wanted = [*Ownership(view.cluster_name, uid).new_tags(claim), *users]
        # The tag with the Node's name is added only after registration.
        due = [tag for tag in wanted if names.TAGGED in claim.annotations or not tag.startswith("Name=")]
        yield from _compare(title, view.instance.tags, due, wanted, vital=ownership_tags(wanted))
        return
    of_pool = lke_pool_tags(claim, view.cluster_name)
    yield from _compare(f"LKE pool {lke_pool.id}", lke_pool.tags, of_pool, (), vital=ownership_tags(of_pool))
    if names.TAGGED in claim.annotations or claim.initialized:
        # Enterprise copies the pool's tags, and adds two by which Tenon finds a machine that its pool still hides.
        by_lke = [f"nodepool={lke_pool.id}", f"lke{view.instance.lke_cluster_id}"]
        wanted = [*instance_tags(claim, view.cluster_name), *users, *(by_lke if cluster.catalog.lke.enterprise else ())]
        yield from _compare(title, view.instance.tags, wanted, [*of_pool, *by_lke], vital=())
    else:
        yield skipped(f"{title} was read before its own tags were due")


def _compare(
    title: str, real: Sequence[str], assumed: Sequence[str], allowed: Sequence[str], *, vital: Sequence[str]
) -> Iterator[Finding]:
    assumed = distinct_tags(assumed)
    missing, extra = tags_not_in(real, assumed), tags_not_in([*assumed, *allowed], real)
    if missing:
        has = some_of(sorted(real), _MOST_NAMED) or "none"
        message = f"{title} lacks the tags {some_of(missing, _MOST_NAMED)}, which Tenon assumed. It has {has}"
        if tags_not_in(real, vital):
            yield failed(f"{message}. Tenon cannot find or delete such a machine, which goes on billing", _UNRESTRICTED)
        else:
            yield warning(f"{message}. Nodes work without them, but searches by tag will miss it", _UNRESTRICTED)
    if extra:
        message = f"{title} also has the tags {some_of(extra, _MOST_NAMED)}, where Tenon assumed no others"
        yield warning(f"{message}. Tenon leaves them alone", "nothing, if you know what adds them")
    if respelled := [tag for tag in real if tag not in assumed and not tags_not_in(assumed, [tag])]:
        yield ok(f"{title} spells {some_of(respelled, _MOST_NAMED)} in another case than Tenon did, which does no harm")
    if not missing:
        yield ok(f"{title} has all {len(assumed)} tags that Tenon assumed")
