import os
import subprocess
import sys

import pytest

HELPER = """
from avpath.kernels import inline

@inline
def step(value):
    return value + {step}
"""
PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
from avpath.kernels import kernel
from helper import step

@kernel
def twice(value):
    return step(step(value))

with ThreadPoolExecutor(4) as pool:
    print(*pool.map(twice, range(4)))
"""


@pytest.fixture
def run(tmp_path):
    """Runs a kernel in a new process, and gives what it printed and how often it said that it compiles."""
    (tmp_path / "program.py").write_text(PROGRAM)

    def run_with(step, cache_home=tmp_path / "cache"):
        (tmp_path / "helper.py").write_text(HELPER.format(step=step))
        environment = {**os.environ, "XDG_CACHE_HOME": str(cache_home), "HOME": str(cache_home)}
        environment.pop("NUMBA_CACHE_DIR", None)
        command = [sys.executable, "-B", tmp_path / "program.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.strip(), done.stderr.count("compiling")

    return run_with


def test_a_kernel_is_compiled_once_and_again_when_a_helper_changes(run):
    assert [run(1), run(1), run(10)] == [("2 3 4 5", 1), ("2 3 4 5", 0), ("20 21 22 23", 1)]


def test_a_read_only_install_caches_for_the_user_or_not_at_all(run, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # unlike a permission, this stops root too
    assert [run(1), run(1), run(1, blocked)] == [("2 3 4 5", 1), ("2 3 4 5", 0), ("2 3 4 5", 1)]
