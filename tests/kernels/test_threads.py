import subprocess
import sys

import pytest

LATE = """
import threading
from banach.kernels.runtime.threads import in_parallel

def late():
    threading.main_thread().join()
    print(in_parallel(lambda begin, end: end - begin, [0, 1, 3, 6]))

threading.Thread(target=late).start()
"""


@pytest.mark.slow
def test_a_thread_can_work_on_after_the_main_one_ends():
    assert subprocess.check_output([sys.executable, "-c", LATE], text=True) == "[1, 2, 3]\n"
