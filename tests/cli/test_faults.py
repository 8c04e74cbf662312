import os
import subprocess
import sys
from pathlib import Path


def test_the_fault_script_finds_the_same_bits_after_every_fault():
    command = [sys.executable, Path(__file__).parents[1] / "faults.py", "--kills", "8"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("the same bits") == 6
