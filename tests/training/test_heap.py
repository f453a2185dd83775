import platform
import subprocess
import sys

import pytest

# Each aligned block is followed by a retained allocation, as a gradient is in a training step, and
# is larger than the last. No freed block can then serve the next request.
SCRIPT = """
import ctypes
import psutil
from conll_ner.training import heap

libc = ctypes.CDLL(None)
libc.aligned_alloc.restype = libc.malloc.restype = ctypes.c_void_p
MEBIBYTE = 2**20

def run_step(step):
    size = 16 * MEBIBYTE + step * MEBIBYTE // 8
    block = libc.aligned_alloc(64, size)
    ctypes.memset(block, 1, size)
    retained = libc.malloc(size)
    libc.free(ctypes.c_void_p(block))
    libc.realloc(ctypes.c_void_p(retained), 64)

def print_growth():
    print((psutil.Process().memory_info().rss - initial_rss) // MEBIBYTE)

initial_rss = psutil.Process().memory_info().rss
heap.start_heap_growth()
for step in range(4):
    run_step(step)
print_growth()
heap.stop_heap_growth()
for step in range(4, 16):
    run_step(step)
print_growth()
heap.release_heap()
print_growth()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator is not glibc's")
def test_a_fragmenting_heap_grows_only_during_the_warm_up_and_is_then_released():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    after_warm_up, after_training, after_release = map(int, output.split())  # in MiB
    assert after_warm_up >= 4 * 16
    assert after_training < after_warm_up + 2 * 16  # unrestricted, it grows by 12 blocks
    assert after_release < 8
