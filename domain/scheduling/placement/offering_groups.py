"""The offers that a pod could go to, divided so that it makes no difference to any rule which of a lot it gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain.scheduling.nodes.offerings import Offer
from domain.scheduling.nodes.simulated import NewRoom
from domain.scheduling.pods.requirements import Need
from domain.scheduling.topology.topology import Tally


@dataclass(frozen=True, eq=False)
class Lot:
    """Offers of one pool weight, in one domain of every group that concerns the pod."""

    need: Need
    offers: tuple[Offer, ...]
    # An empty node of one of them.
    sample: NewRoom
    most_per_node: int
    # For pods that start a group which must share a node: how many are packed as one. Otherwise 0.
    together: int


def lots_for(need: Need, count: int, samples: Sequence[NewRoom], tally: Tally) -> list[Lot]:
    """The heaviest pools' lots first, and among those the cheapest."""
    divided: dict[object, list[tuple[NewRoom, int]]] = {}
    for sample in samples:
        if sample.copies(need) and (most := tally.copies_per_node(need, sample)):
            domains = tuple(group.domain(sample.site) for group in need.domain_groups)
            divided.setdefault((sample.offer.pool.spec.weight, domains), []).append((sample, most))
    lots = []
    for members in divided.values():
        together = 0
        if tally.starts_group(need, members[0][0]):
            together = max(min(count, most, sample.copies(need)) for sample, most in members)
            members = [(sample, most) for sample, most in members if min(most, sample.copies(need)) >= together]
        cheapest = min((sample for sample, _ in members), key=lambda sample: sample.offer.price)
        offers = tuple(sample.offer for sample, _ in members)
        lots.append(Lot(need, offers, cheapest, min(most for _, most in members), together))
    return sorted(lots, key=lambda lot: (-lot.sample.offer.pool.spec.weight, lot.sample.offer.price))
