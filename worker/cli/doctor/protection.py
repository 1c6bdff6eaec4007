"""Checks that Tenon's LKE pools have the firewall and the disk encryption of the cluster's fixed pools."""

from collections.abc import Iterator, Sequence

from activities.clients.linode.lke import all_encrypted, ours_and_fixed
from activities.clients.linode.models import LkeCluster
from domain.apis.formatting import some_of
from domain.apis.meta import Json
from worker.cli.doctor.findings import Finding, warning


def compare_protection(cluster: LkeCluster, lke_pools: Sequence[Json], *, buys_pools: bool) -> Iterator[Finding]:
    ours, fixed = ours_and_fixed(lke_pools, cluster.label)
    # Only Enterprise pools name a firewall.
    firewalls = {_firewall(each) for each in fixed}
    if named := sorted(firewalls - {0}):
        theirs = f"firewall {some_of(list(map(str, named)))}"
        fix = f"for each new LKE pool: linode-cli lke pool-update {cluster.id} POOL --firewall_id {named[0]}"
        if differing := [str(each["id"]) for each in ours if _firewall(each) not in firewalls]:
            yield warning(f"the fixed LKE pools have {theirs}, and Tenon's LKE pool {some_of(differing)} does not", fix)
        elif buys_pools and not ours and 0 not in firewalls:
            cause = f"the fixed LKE pools have {theirs}, and Tenon's will get LKE's default, which may be another"
            yield warning(cause, "run `tenon doctor` again once Tenon has bought a node")
    if all_encrypted(fixed) and (plain := [str(each["id"]) for each in ours if not all_encrypted([each])]):
        cause = f"the fixed LKE pools have disk encryption, and Tenon's LKE pool {some_of(plain)} does not"
        yield warning(cause, "new LKE pools get it, so replace those nodes with `tenon replace node/NAME`")


def _firewall(lke_pool: Json) -> int:
    return int(lke_pool.get("firewall_id") or 0)
