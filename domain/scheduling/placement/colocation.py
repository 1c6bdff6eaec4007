"""The order in which pods that must share a node with other pods are placed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from domain.scheduling.placement.state import PodGroup
from domain.scheduling.topology.terms import TopologyGroup


def colocated_groups(pod_groups: Sequence[PodGroup]) -> Iterator[tuple[PodGroup, list[PodGroup]]]:
    """Yields the groups that share a node with other pods than their own, each with the groups that will join it.

    Those come right after the last group that they could join, before other pods take the room beside it.
    """
    followed = {group for pod_group in pod_groups for group in pod_group.reqs.follows}
    involved = {each: followed.intersection(each.reqs.follows + each.reqs.groups) for each in pod_groups if followed}
    parties = Counter(group for groups in involved.values() for group in groups)
    colocated = [each for each in involved if any(parties[g] > 1 or g not in each.reqs.groups for g in involved[each])]
    leaders, following = [each for each in colocated if not each.reqs.follows], _by_followed_group(colocated)
    joining = {each: [one for group in each.reqs.groups for one in following[group]] for each in leaders}
    last_leader = {follower: leader for leader in leaders for follower in joining[leader]}
    for leader in leaders:
        followers = list(dict.fromkeys(joining[leader]))
        yield leader, followers
        yield from ((each, []) for each in followers if last_leader[each] is leader)
    yield from ((each, []) for each in colocated if each.reqs.follows)


def _by_followed_group(pod_groups: Sequence[PodGroup]) -> dict[TopologyGroup, list[PodGroup]]:
    following = defaultdict(list)
    for pod_group in pod_groups:
        for group in pod_group.reqs.follows:
            following[group].append(pod_group)
    return following
