"""What every Kubernetes object shares: metadata, conditions, selectors and taints."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

Json = dict[str, Any]
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class WireModel(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, data: Any) -> Any:
        if isinstance(data, dict) and None in data.values():
            return {key: value for key, value in data.items() if value is not None}
        return data

    def to_wire(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class OwnerReference(WireModel):
    api_version: str = ""
    kind: str
    name: str
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(WireModel):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None
    labels: Mapping[str, str] = Field(default_factory=dict)
    annotations: Mapping[str, str] = Field(default_factory=dict)
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _forget_applied_copy(cls, data: Any) -> Any:
        # kubectl keeps the whole manifest in this annotation, environment values included.
        annotations = data.get("annotations") if isinstance(data, dict) else None
        if isinstance(annotations, dict) and _LAST_APPLIED in annotations:
            return {**data, "annotations": {key: text for key, text in annotations.items() if key != _LAST_APPLIED}}
        return data


class KubeObject(WireModel):
    metadata: ObjectMeta = ObjectMeta()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> str:
        """What identifies the object among those of its kind."""
        return self.metadata.name

    @property
    def labels(self) -> Mapping[str, str]:
        return self.metadata.labels

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.metadata.annotations

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None


class NamespacedObject(KubeObject):
    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.metadata.name}"


class Condition(WireModel):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None
    observed_generation: int | None = None


class Conditioned(WireModel):
    conditions: tuple[Condition, ...] = ()

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)

    def is_true(self, kind: str) -> bool:
        return any(condition.type == kind and condition.status == "True" for condition in self.conditions)

    def true_since(self, kind: str) -> datetime | None:
        found = self.condition(kind)
        return found.last_transition_time if found and found.status == "True" else None


class Expression(WireModel):
    """One clause of a label selector, a node selector or a Karpenter requirement list."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    min_values: int | None = None


class LabelSelector(WireModel):
    match_labels: Mapping[str, str] = Field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether the labels satisfy every clause. An invalid clause matches nothing."""
        return all(labels.get(key) == value for key, value in self.match_labels.items()) and all(
            _clause_holds(clause, labels.get(clause.key)) for clause in self.match_expressions
        )


def _clause_holds(clause: Expression, value: str | None) -> bool:
    match clause.operator, bool(clause.values):
        case "In", True:
            return value in clause.values
        case "NotIn", True:
            return value not in clause.values
        case "Exists", False:
            return value is not None
        case "DoesNotExist", False:
            return value is None
    return False


class Taint(WireModel):
    key: str
    value: str = ""
    effect: Effect
    time_added: Time | None = None
    # Only on the taints of pools, classes and claims.
    propagation: Literal["Always", "OnInitialization"] | None = None

    @property
    def identity(self) -> tuple[str, str]:
        return self.key, self.effect

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(WireModel):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)
