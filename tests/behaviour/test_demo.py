"""`tenon demo`, which starts a sandbox of its own."""

import re
import subprocess
import sys


def test_the_demo_scales_five_pods_onto_a_new_node_and_back(sandbox_binaries, tmp_path):
    command = [sys.executable, "-P", "-m", "worker", "demo"]
    demo = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    assert demo.returncode == 0, demo.stderr
    story = r"Temporal UI: http://127.*Bought LKE pool.*All 5 pods are running.*1 create call and 1 delete"
    assert re.search(story, demo.stdout, re.DOTALL), demo.stdout
