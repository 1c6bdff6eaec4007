"""Compiles CEL, the language of the CRDs' rules and of DRA selectors."""

import logging
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


def compile_cel(expression: str) -> Any:
    """Returns a `cel.Program`. Raises ValueError if the expression does not parse."""
    return _engine().compile(expression)


@cache
def _engine() -> Any:
    # The library would log each failed call of a function, which the caller reports in its own words.
    logging.getLogger("cel").setLevel(logging.ERROR)
    # Only the compiled module: `import cel` also loads an interactive shell, which takes 50 ms or more.
    package = find_spec("cel")
    spec = package and PathFinder.find_spec("cel.cel", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("the package common-expression-language is not installed")
    engine = module_from_spec(spec)
    spec.loader.exec_module(engine)
    return engine
