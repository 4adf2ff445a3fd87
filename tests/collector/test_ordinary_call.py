"""A call that only adds a step leaves the machinery of commits alone."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
from langgraph_ctxgc import ContextGC
from tests.support.agents import Scripted, build, reads, say
for steps in (2, 12):
    build("middleware", ContextGC(6_000), Scripted(script=reads(steps))).invoke(say("Go."), {"recursion_limit": 99})
    print(any(name.startswith(("langgraph_ctxgc.planning", "langgraph_ctxgc.digest.")) for name in sys.modules))
"""


def test_planning_and_the_digest_are_loaded_by_the_first_commit():
    root = Path(__file__).parents[2]
    run = subprocess.run([sys.executable, "-c", SCRIPT], cwd=root, capture_output=True, text=True, timeout=120)
    assert run.stdout.split() == ["False", "True"], run.stderr
