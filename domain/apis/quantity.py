"""Kubernetes quantities as the integers that kube-scheduler compares: millicores for CPU, whole units otherwise."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

Resources = Mapping[str, int]

CPU = "cpu"
MEMORY = "memory"
STORAGE = "ephemeral-storage"
PODS = "pods"
MIB = 2**20
GIB = 2**30

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]|))", re.A
)
_LARGEST = 2**63 - 1


def parse_quantity(value: object) -> Fraction:
    """The exact value of a quantity such as `500m`, `1.5Gi`, `1e3` or the YAML number 0.5."""
    found = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if found is None:
        raise ValueError(f"{value!r} is not a quantity; write it like 500m, 2 or 1.5Gi")
    number, exponent, suffix = found.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (_DECIMAL[suffix] if exponent is None else int(exponent))


@lru_cache(maxsize=4096)
def amount_of(resource: str, quantity: str) -> int:
    """A quantity of one resource, rounded up and capped at 64 bits as Kubernetes does."""
    exact = parse_quantity(quantity)
    if exact < 0:
        raise ValueError(f"{quantity!r} is negative")
    return min(math.ceil(exact * 1000 if resource == CPU else exact), _LARGEST)


def parse_resources(value: object) -> Resources:
    if not isinstance(value, Mapping):
        raise ValueError("must map resource names to quantities")
    parsed = {}
    for name, quantity in value.items():
        try:
            parsed[str(name)] = 0 if quantity is None else amount_of(str(name), str(quantity))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return parsed


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact spelling of an amount."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in (MEMORY, STORAGE) or resource.startswith("hugepages-")):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def format_resources(resources: Resources) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in resources.items()}


def total(parts: Iterable[Resources]) -> dict[str, int]:
    summed: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, 0) + amount
    return summed


def fits(wanted: Resources, room: Resources) -> bool:
    return all(amount <= room.get(name, 0) for name, amount in wanted.items())


# A model field that reads and writes quantities, and holds amounts.
ResourceList = Annotated[Resources, PlainValidator(parse_resources), PlainSerializer(format_resources)]
