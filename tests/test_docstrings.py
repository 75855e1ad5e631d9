import doctest
import importlib

import pytest

from helpers import ROOT

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "cnntrans_tf").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_hold(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted > failed == 0
