import itertools

import pytest

from domain.apis import names
from domain.apis.meta import Expression
from domain.apis.requirements import Requirements

VALUES = [None, "a", "b", "1", "4", "5", "9"]
ALLOWED = {
    "In a 4": {"a", "4"},
    "NotIn a 5": {None, "b", "1", "4", "9"},
    "Exists": {"a", "b", "1", "4", "5", "9"},
    "DoesNotExist": {None},
    "Gt 4": {"5", "9"},
    "Gte 4": {"4", "5", "9"},
    "Lt 5": {"1", "4"},
    "Lte 5": {"1", "4", "5"},
    "Gt x": set(),
    "Near 4": set(),
}


def requirements(*texts, key="size"):
    return Requirements.from_expressions(
        Expression(key=key, operator=text.split()[0], values=text.split()[1:]) for text in texts
    )


def allowed(*texts):
    return {value for value in VALUES if requirements(*texts).matches({} if value is None else {"size": value})}


@pytest.mark.parametrize("text", ALLOWED)
def test_each_operator_allows_what_kubernetes_does(text):
    assert allowed(text) == ALLOWED[text]


def test_a_repeated_key_allows_what_all_its_expressions_do():
    for texts in itertools.product(ALLOWED, repeat=3):
        assert allowed(*texts) == set.intersection(*(ALLOWED[text] for text in texts)), texts


@pytest.mark.parametrize(
    ("texts", "example"),
    [(["In b a"], "a"), (["Gt 4", "NotIn 5 6"], "7"), (["Gt 4", "Lt 5"], None), (["DoesNotExist"], None)],
)
def test_an_example_is_an_allowed_value(texts, example):
    assert requirements(*texts)["size"].example() == example


def test_an_old_label_name_means_the_new_one():
    assert requirements("In amd64", key="beta.kubernetes.io/arch").matches({names.ARCH: "amd64"})


def test_the_larger_min_values_holds():
    expressions = [Expression(key="size", operator="Exists", min_values=count) for count in (3, 2)]

    assert Requirements.from_expressions(expressions)["size"].min_values == 3
