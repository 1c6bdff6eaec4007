"""What would happen if some nodes went: the question behind consolidation and drift."""

from collections.abc import Collection
from functools import cached_property

from domain.scheduling.nodes.simulated import NewRoom
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.placement.static import cheapest_offer
from domain.scheduling.results import Launch, Placement, Results
from domain.scheduling.scheduler import launch_of, place_without_buying, replace_nodes, seat_headroom
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions


class Simulator:
    """Reads a cluster once, to answer many questions about it."""

    def __init__(self, cluster: Cluster, options: SchedulingOptions) -> None:
        self.survey = SchedulingInputs(cluster, options)

    @cached_property
    def headroom(self) -> tuple[Placement, ...]:
        """The room that CapacityBuffers have now. A simulation keeps that much, and leaves the rest to provisioning."""
        return seat_headroom(self.survey)

    def simulate(
        self,
        *,
        without: Collection[str],
        closed: Collection[str] = (),
        with_pending: bool = True,
        thorough: bool = False,
    ) -> Results:
        """Places the movable pods of the claims in `without`, with the pending pods and those of leaving nodes.

        No pod of those claims goes to a node named in `closed`. New nodes may use what the claims give up of their
        pools' limits, but must fit under MAX_NODES beside them, since replacements come first. `thorough` searches
        as long as provisioning does for the last percent or two of the price.
        """
        return replace_nodes(
            self.survey,
            frozenset(without),
            frozenset(closed),
            with_pending=with_pending,
            thorough=thorough,
            stand_ins=[pod for each in self.headroom for pod in each.pods],
        )

    def placements(self) -> tuple[Placement, ...]:
        """Where pending pods and those of leaving nodes fit on the nodes there are. Nothing is priced."""
        return place_without_buying(self.survey)

    def static_replacement(self, pool_name: str) -> Launch | None:
        """One more node of a static pool, or None while it can make none. The caller checks the limits."""
        sources = (source for source in self.survey.static_pools if source.pool.name == pool_name)
        offer = next((cheapest_offer(source, self.survey) for source in sources), None)
        return launch_of(NewRoom.of(offer, pool_name)) if offer else None


def simulate(
    cluster: Cluster, options: SchedulingOptions, *, without: Collection[str], closed: Collection[str] = ()
) -> Results:
    return Simulator(cluster, options).simulate(without=without, closed=closed)
