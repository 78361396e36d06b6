import json
import os
import subprocess
import sys

import pytest

from endcap.compute.precompile import compile_group, listed

pytestmark = pytest.mark.slow

FIRST_RUN = """
import json
from endcap import compute
from endcap.compute import precompile
from endcap.kernels.rows import kept_offsets, row_positions

groups = [{{"rows:kept_offsets": [["int64[1]", "boolean[1]"]]}}, {{"rows:row_positions": [["int64[1]", "int32[1]"]]}}]
precompile.listed = lambda: groups
with compute.limit_threads({threads}), precompile.compiling_on_all_cores():
    for group in groups:
        precompile.compile_group(group)
print(json.dumps([bool(kernel.stats.cache_hits) for kernel in (kept_offsets, row_positions)]))
"""


def test_every_listed_kernel_takes_its_listed_types():
    """If this fails, run tests/compute/record_signatures.py."""
    for group in listed():
        compile_group(group)

    names = [name for group in listed() for name in group]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(("threads", "from_cache"), [(2, [False, True]), (1, [False, False])])
def test_other_processes_fill_an_empty_cache_if_there_are_cores_for_them(tmp_path, threads, from_cache):
    script = FIRST_RUN.format(threads=threads)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)

    assert json.loads(done.stdout) == from_cache
