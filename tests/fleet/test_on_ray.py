"""Runs the tests that start Ray, in a network namespace that has only loopback."""

import sys

import pytest

from tests.fleet.lab import isolation, requires_ray, run_isolated


@requires_ray
@pytest.mark.timeout(900)
@pytest.mark.parametrize("module", ["on_one_machine", "on_three_nodes"])
def test_the_fleet_passes_its_tests_with_no_way_out_of_this_machine(module):
    if not isolation():
        pytest.skip("no network namespace can be made here")
    done = run_isolated(sys.executable, "-m", "pytest", "-x", f"tests/fleet/{module}.py", capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
