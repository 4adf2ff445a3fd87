import subprocess
import sys

from langchain_core.messages import convert_to_messages

from langgraph_ctxgc import ContextGC
from tests.support.recordings import reading_session, step


def history():
    log = reading_session(50, then=step(99, "shell", {"command": "make <b>"}, "Permission denied: <script>"))
    for message in log:
        message.pop("ts", None)
        for call in message.get("tool_calls", ()):
            call["type"] = "function"
    return convert_to_messages(log[:-1])


def test_a_plan_shows_its_edits_and_converts_to_a_frame():
    plan = ContextGC(30_000).plan(history())
    assert f"to {plan.tokens_after:,} tokens" in plan._repr_html_()
    assert plan.to_frame().address.tolist() == [edit.address for edit in plan.edits]


def test_a_long_table_leaves_out_its_middle_and_the_frame_does_not():
    composition = ContextGC(30_000).inspect(history())
    assert "12 more rows" in composition._repr_html_()
    assert len(composition.to_frame()) == 52


def test_text_stays_text():
    shown = ContextGC(30_000).inspect(history()).failures._repr_html_()
    assert "&lt;script&gt;" in shown and "<script>" not in shown and "<b>" not in shown


def test_pandas_is_not_imported_until_a_frame_is_asked_for():
    code = "import sys, langgraph_ctxgc.replay; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
