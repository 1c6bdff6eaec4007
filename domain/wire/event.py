"""Events, as `tenon why` reads them back."""

from domain.wire.meta import NamespacedObject, Time


class Event(NamespacedObject):
    reason: str = ""
    message: str = ""
    last_timestamp: Time | None = None
