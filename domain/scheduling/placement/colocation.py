"""Places the pods that must share a node with other pods, before any others take the room beside them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from domain.scheduling.placement.merging import merge_nodes
from domain.scheduling.placement.passes import grow, run_pass
from domain.scheduling.placement.state import PodGroup, SchedulingState
from domain.scheduling.topology.terms import TopologyGroup

# Each portion of a group takes passes of its own.
_MOST_PORTIONS = 30


def place_colocated(state: SchedulingState, pod_groups: Sequence[PodGroup], *, buying: bool) -> bool:
    """Places each pod that others follow together with its share of them, and returns whether it placed any pod.

    Such a set gets a node of its own at first, which can still be enlarged. Those nodes are then merged.
    """
    colocated = _colocated_groups(pod_groups)
    before = sum(len(each.pods) for each in colocated)
    following: dict[TopologyGroup, list[PodGroup]] = defaultdict(list)
    for pod_group in colocated:
        for group in pod_group.reqs.follows:
            following[group].append(pod_group)
    followers = {each: _all_followers(each, following) for each in colocated if not each.reqs.follows}
    # By follower, how many of the pods that it could join are still to be placed.
    to_join = Counter[PodGroup]()
    for leader, its_followers in followers.items():
        to_join.update(dict.fromkeys(its_followers, len(leader.pods)))
    for leader, its_followers in followers.items():
        size = -(-len(leader.pods) // _MOST_PORTIONS)
        while (count := min(size, len(leader.pods))) > 0:
            shares = {each: -(-len(each.pods) * count // to_join[each]) for each in its_followers}
            if not _place_portion(state, {leader: count, **shares}, buying=buying):
                break
            to_join.subtract(dict.fromkeys(its_followers, count))
    for pod_group in colocated:
        if pod_group.reqs.follows:
            _place_followers(state, pod_group, buying=buying)
    if placed := sum(len(each.pods) for each in colocated) < before:
        merge_nodes(state)
    return placed


def _place_portion(state: SchedulingState, counts: Mapping[PodGroup, int], *, buying: bool) -> bool:
    """Places so many pods of the first group and then of its followers. Returns whether the first all got a place."""
    leader, *followers = portions = [replace(each, pods=each.take(count)) for each, count in counts.items()]
    while leader.pods and run_pass(state, [leader], buying=buying, followers=followers):
        continue
    for portion in followers if not leader.pods else ():
        _place_followers(state, portion, buying=buying)
    for pod_group, portion in zip(counts, portions, strict=True):
        pod_group.pods[:0] = portion.pods
    return not leader.pods


def _place_followers(state: SchedulingState, pod_group: PodGroup, *, buying: bool) -> None:
    while pod_group.pods and (run_pass(state, [pod_group], buying=buying) or grow(state, pod_group)):
        continue


def _colocated_groups(pod_groups: Sequence[PodGroup]) -> list[PodGroup]:
    """Returns the groups that share a node with other pods than their own."""
    followed = {group for pod_group in pod_groups for group in pod_group.reqs.follows}
    involved = {each: followed.intersection(each.reqs.follows + each.reqs.groups) for each in pod_groups if followed}
    parties = Counter(group for groups in involved.values() for group in groups)
    return [each for each in involved if any(parties[g] > 1 or g not in each.reqs.groups for g in involved[each])]


def _all_followers(leader: PodGroup, following: Mapping[TopologyGroup, Sequence[PodGroup]]) -> list[PodGroup]:
    """Returns the groups that follow the leader or one of its followers, each after one that it follows."""
    found = [leader]
    for pod_group in found:
        for group in pod_group.reqs.groups:
            found += [each for each in dict.fromkeys(following.get(group, ())) if each not in found]
    return found[1:]
