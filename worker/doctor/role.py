"""What the worker is meant to do, which can be known even when its token or cluster name is missing."""

from domain.rivals import LEADER_LEASE
from worker.settings import ConnectionSettings


class Role(ConnectionSettings):
    karpenter_mode: str = "lke"
    observe_only: bool = False
    leader_election_name: str = LEADER_LEASE
