"""Paging and the X-Filter header."""

import json
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from sandbox.linode.refusals import invalid

Row = dict[str, Any]
Test = Callable[[Row], bool]

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "+gt": operator.gt,
    "+gte": operator.ge,
    "+lt": operator.lt,
    "+lte": operator.le,
    "+neq": operator.ne,
    "+contains": operator.contains,
}


def page_of(rows: list[Row], query: Mapping[str, str]) -> Row:
    size = _whole_number(query, "page_size", default=100)
    if not 25 <= size <= 500:
        raise invalid("page_size", "Must be 25-500")
    page = _whole_number(query, "page", default=1)
    if page < 1:
        raise invalid("page", "Must be greater than 0")
    return {
        "data": rows[(page - 1) * size : page * size],
        "page": page,
        "pages": max(1, math.ceil(len(rows) / size)),
        "results": len(rows),
    }


def filtered(rows: list[Row], header: str | None, filterable: Collection[str], *, fold_tags: bool = False) -> list[Row]:
    if not header:
        return rows
    try:
        conditions = dict(json.loads(header))
        order_by = conditions.pop("+order_by", None)
        descending = conditions.pop("+order", "asc") == "desc"
        fold: Callable[[Row], Row] = _with_lower_case_tags if fold_tags else dict
        matches = _all_of(fold(conditions), filterable)
        rows = [row for row in rows if matches(fold(row))]
        if order_by is not None:
            _check_filterable(order_by, filterable)
            rows.sort(key=operator.itemgetter(order_by), reverse=descending)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise invalid("X-Filter", "Could not apply filter") from error
    return rows


def _with_lower_case_tags(value: Any, *, is_tags: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _with_lower_case_tags(each, is_tags=is_tags or key == "tags") for key, each in value.items()}
    if isinstance(value, list):
        return [_with_lower_case_tags(each, is_tags=is_tags) for each in value]
    return value.lower() if is_tags and isinstance(value, str) else value


def _whole_number(query: Mapping[str, str], name: str, *, default: int) -> int:
    try:
        return int(query.get(name, default))
    except ValueError as error:
        raise invalid(name, "Must be an integer") from error


def _check_filterable(field: str, filterable: Collection[str]) -> None:
    if field not in filterable:
        raise invalid("X-Filter", f"Cannot filter on {field}")


def _all_of(conditions: Mapping[str, Any], filterable: Collection[str]) -> Test:
    tests = [_test(key, wanted, filterable) for key, wanted in conditions.items()]
    return lambda row: all(test(row) for test in tests)


def _test(key: str, wanted: Any, filterable: Collection[str]) -> Test:
    if key in ("+and", "+or"):
        branches = [_all_of(branch, filterable) for branch in wanted]
        combine = all if key == "+and" else any
        return lambda row: combine(branch(row) for branch in branches)
    _check_filterable(key, filterable)
    if isinstance(wanted, dict):
        comparisons = [(COMPARISONS[name], operand) for name, operand in wanted.items()]
    else:
        comparisons = [(operator.eq, wanted)]

    def holds(row: Row) -> bool:
        values = row[key] if isinstance(row[key], list) else [row[key]]
        return any(all(compare(value, operand) for compare, operand in comparisons) for value in values)

    return holds
