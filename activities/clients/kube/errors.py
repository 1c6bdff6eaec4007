"""What can go wrong in a call to Kubernetes."""

from domain.apis.meta import KubeObject


class KubeError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        # 0 when no reply came.
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class UnreadableObjectError(KubeError):
    """The API server holds an object that Tenon's model refuses."""

    def __init__(self, kind: str, outline: KubeObject, fault: str) -> None:
        super().__init__(422, f"{kind} {outline.name} cannot be read: {fault}")
        self.outline = outline
        self.fault = fault
