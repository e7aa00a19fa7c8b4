"""Runs each cmocka program of tests/unit."""
import subprocess
from pathlib import Path

import pytest

from support.product import SANITIZED

NAMES = sorted(path.name.removesuffix("_test.c")
               for path in Path(__file__).parent.glob("unit/*_test.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit(name):
    result = subprocess.run([SANITIZED / f"tests/unit-{name}"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
