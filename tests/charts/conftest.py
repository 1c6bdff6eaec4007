import functools

import pytest

from tests.support import chart


@pytest.fixture
def render(sandbox_binaries):
    return functools.partial(chart.render, sandbox_binaries.search_path)
