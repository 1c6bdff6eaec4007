"""Sets of allowed label values: the one form of node selectors, node affinity and Karpenter's requirements."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from domain.apis import names
from domain.apis.meta import Expression

_ALIASES = {
    "beta.kubernetes.io/arch": names.ARCH,
    "beta.kubernetes.io/os": names.OS,
    "beta.kubernetes.io/instance-type": names.INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": names.ZONE,
    "failure-domain.beta.kubernetes.io/region": names.REGION,
}
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def canonical_key(key: str) -> str:
    """Today's name of a label that Kubernetes once spelled differently."""
    return _ALIASES.get(key, key)


@dataclass(frozen=True)
class Requirement:
    """What one label may be. The default allows any value, and none."""

    # With `complement`, the values that are excluded; without, the only ones allowed.
    values: frozenset[str] = frozenset()
    complement: bool = True
    at_least: int | None = None
    at_most: int | None = None
    may_be_absent: bool = True
    min_values: int = 0

    @classmethod
    def from_expression(cls, expression: Expression) -> "Requirement":
        """An expression that is not valid allows nothing."""
        return replace(_allowed_by(expression.operator, expression.values), min_values=expression.min_values or 0)

    def allows(self, value: str | None) -> bool:
        """Whether a label may have this value. None stands for a label that is not set."""
        if value is None:
            return self.may_be_absent
        if (value in self.values) == self.complement:
            return False
        if self.at_least is None and self.at_most is None:
            return True
        return (
            _INTEGER.fullmatch(value) is not None
            and (self.at_least is None or int(value) >= self.at_least)
            and (self.at_most is None or int(value) <= self.at_most)
        )

    def __and__(self, other: "Requirement") -> "Requirement":
        absent, min_values = self.may_be_absent and other.may_be_absent, max(self.min_values, other.min_values)
        if not (self.complement and other.complement):
            both = frozenset(each for each in self.values | other.values if self.allows(each) and other.allows(each))
            return Requirement(both, complement=False, may_be_absent=absent, min_values=min_values)
        at_least = max((each.at_least for each in (self, other) if each.at_least is not None), default=None)
        at_most = min((each.at_most for each in (self, other) if each.at_most is not None), default=None)
        if at_least is not None and at_most is not None and at_least > at_most:
            return replace(_NOTHING, min_values=min_values)
        return Requirement(self.values | other.values, True, at_least, at_most, absent, min_values)

    def example(self) -> str | None:
        """One allowed label value, always the same one. None when there is none."""
        if not self.complement:
            return min(self.values, default=None)
        first = max(self.at_least or 0, 0)
        return next(filter(self.allows, map(str, range(first, first + len(self.values) + 1))), None)

    def describe(self, key: str) -> str:
        listed = ", ".join(sorted(self.values))
        if not self.complement:
            if not self.values:
                return f"no label {key}" if self.may_be_absent else f"contradictory values of {key}"
            return f"{key}={listed}" if len(self.values) == 1 else f"{key} in ({listed})"
        clauses = [f"not in ({listed})"] if self.values else []
        clauses += [f"at least {self.at_least}"] if self.at_least is not None else []
        clauses += [f"at most {self.at_most}"] if self.at_most is not None else []
        return f"{key} {' and '.join(clauses)}" if clauses else f"the label {key}"


_ANYTHING = Requirement()
_NOTHING = Requirement(complement=False, may_be_absent=False)


def _allowed_by(operator: str, values: tuple[str, ...]) -> Requirement:
    bound = int(values[0]) if len(values) == 1 and _INTEGER.fullmatch(values[0]) else None
    match operator:
        case "In":
            return Requirement(frozenset(values), complement=False, may_be_absent=False)
        case "NotIn":
            return Requirement(frozenset(values))
        case "Exists":
            return Requirement(may_be_absent=False)
        case "DoesNotExist":
            return Requirement(complement=False)
        case "Gt" | "Gte" if bound is not None:
            return Requirement(at_least=bound + (operator == "Gt"), may_be_absent=False)
        case "Lt" | "Lte" if bound is not None:
            return Requirement(at_most=bound - (operator == "Lt"), may_be_absent=False)
    return _NOTHING


@dataclass(frozen=True)
class Requirements:
    """Requirements that must all hold, one per label, sorted by label."""

    entries: tuple[tuple[str, Requirement], ...] = ()

    @classmethod
    def from_expressions(cls, expressions: Iterable[Expression]) -> "Requirements":
        return cls._merged((canonical_key(each.key), Requirement.from_expression(each)) for each in expressions)

    @classmethod
    def from_labels(cls, labels: Mapping[str, str]) -> "Requirements":
        return cls._merged((canonical_key(key), _allowed_by("In", (value,))) for key, value in labels.items())

    @classmethod
    def _merged(cls, entries: Iterable[tuple[str, Requirement]]) -> "Requirements":
        merged: dict[str, Requirement] = {}
        for key, requirement in entries:
            merged[key] = merged[key] & requirement if key in merged else requirement
        return cls(tuple(sorted(merged.items())))

    def __and__(self, other: "Requirements") -> "Requirements":
        return self._merged(self.entries + other.entries) if other.entries else self

    def __getitem__(self, key: str) -> Requirement:
        return self.by_key.get(key, _ANYTHING)

    @cached_property
    def by_key(self) -> Mapping[str, Requirement]:
        return dict(self.entries)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.unmet(labels) is None

    def unmet(self, labels: Mapping[str, str]) -> str | None:
        """The first label whose requirement does not hold."""
        for key, requirement in self.entries:
            if not requirement.allows(labels.get(key)):
                return key
        return None
