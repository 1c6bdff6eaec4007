"""The stand-in as a test sees it: the account, the ledger and the faults to order."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Self

from sandbox.linode.account import Account, Cluster
from sandbox.linode.faults import Condition, Failure, HeldReply, HeldRequest, Hold, LostReply, ShortListing
from sandbox.linode.operations import OPERATIONS
from sandbox.linode.rate_limits import documented_limits
from sandbox.linode.server import Call, Server

OPERATION_NAMES = sorted(operation.name for operation in OPERATIONS)


class Linode(Account):
    """Where an operation is named, `*` means any."""

    def __init__(self, cluster: Cluster | None = None, *, instance_id_seconds: float = 1.0) -> None:
        super().__init__(cluster or Cluster(), instance_id_seconds=instance_id_seconds)
        self._server = Server(self)
        self._faults = self._server.faults
        self.token = self._server.token
        self.ledger = self._server.ledger
        self.rate_limits = self._server.rate_limits

    async def __aenter__(self) -> Self:
        await self._server.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._faults.clear(Hold.abandon)
        await self._server.stop()

    @property
    def url(self) -> str:
        """Without the API version."""
        return self._server.url

    def calls(self, operation: str) -> list[Call]:
        _known(operation)
        return [call for call in self.ledger if operation in ("*", call.operation)]

    def fail(
        self,
        operation: str,
        status: int = 500,
        reason: str | None = None,
        times: int | None = 1,
        when: Condition | None = None,
        headers: Mapping[str, str] | None = None,
        html: bool = False,
    ) -> None:
        """Refuses the call, which then has no effect. `when` is asked with the request's body."""
        failure = Failure(
            operation=_known(operation),
            times=times,
            when=when,
            status=status,
            reason=reason or HTTPStatus(status).phrase.capitalize(),
            headers=({"Retry-After": "1"} if status == 429 else {}) if headers is None else headers,
            html=html,
        )
        self._faults.add(failure)

    def lose_reply(self, operation: str, times: int | None = 1, when: Condition | None = None) -> None:
        """The call takes effect, and then the connection closes."""
        self._faults.add(LostReply(operation=_known(operation), times=times, when=when))

    def hold_reply(self, operation: str, when: Condition | None = None) -> Hold:
        """The next call takes effect, and its reply waits for `release()`."""
        return self._faults.add(HeldReply(operation=_known(operation), when=when))

    def hold_request(self, operation: str, when: Condition | None = None) -> Hold:
        """The next call takes effect only at `release()`, even if its client has gone by then."""
        return self._faults.add(HeldRequest(operation=_known(operation), when=when))

    def hide_pools(self, listings: int | None = 1, operation: str = "list_pools") -> None:
        """The next listings show only the oldest pool, or the oldest of what `operation` lists, and look complete."""
        self._faults.add(ShortListing(operation=_known(operation), times=listings))

    def change_tier(self, tier: str) -> None:
        """Until the next reset. Machines that exist stay as they are."""
        self.cluster = Cluster.of_tier(tier, self.cluster.label, self.cluster.region, self.cluster.release)

    def clear_faults(self) -> None:
        """Forgets ordered faults and releases what is held."""
        self._faults.clear(Hold.release)

    def reset(self) -> None:
        """Leaves an empty account. Held requests are dropped, and IDs are not used again."""
        self._faults.clear(Hold.abandon)
        for pool_id in list(self.pools):
            self.remove_pool(pool_id)
        for instance in self.plain_instances:
            self.remove_instance(instance.id)
        self._restore_settings()
        self.ledger.clear()
        self.rate_limits.update(documented_limits())


def _known(operation: str) -> str:
    # A misspelt name would give a fault that never strikes, or a count that is always zero.
    if operation != "*" and operation not in OPERATION_NAMES:
        raise ValueError(f"No operation {operation!r}. There are: {', '.join(OPERATION_NAMES)}")
    return operation
