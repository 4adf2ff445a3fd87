import pytest

from langgraph_ctxgc.results.actions import classify


def shell(command):
    return classify("bash", {"command": command})


@pytest.mark.parametrize(
    ("command", "kind", "paths", "changed"),
    [
        ("cd /app && cat Makefile", "read", ["Makefile"], []),
        ("nl -ba src/a.py | sed -n '10,20p'", "read", ["src/a.py"], []),
        ("head -n 20 'my notes.txt' 2>/dev/null", "read", ["my notes.txt"], []),
        ("grep -rn 'a > b.c' src/ | head", "search", ["src/"], []),
        ("cat <<'EOF' > a.py\nrm b.py\nprint(1 > 2)\nEOF", "write", ["a.py"], ["a.py"]),
        ("echo x | sudo tee -a /etc/hosts", "write", ["/etc/hosts"], ["/etc/hosts"]),
        ("sed -i 's/a.b/c/' a.py", "edit", ["a.py"], ["a.py"]),
        ("mv a.py b.py && rm -f c.py", "run", ["a.py", "b.py", "c.py"], ["a.py", "b.py", "c.py"]),
        ("apply_patch <<EOF\n*** Update File: a.py\n+x\nEOF", "edit", ["a.py"], ["a.py"]),
        ("CI=1 timeout 60 pytest tests/test_a.py::test_b 2>&1", "run", ["tests/test_a.py"], []),
        ("curl https://example.org/a.json", "run", [], []),
    ],
)
def test_shell_commands(command, kind, paths, changed):
    action = shell(command)
    assert (action.kind, list(action.paths), list(action.changed)) == (kind, paths, changed)


@pytest.mark.parametrize(
    ("tool", "args", "kind", "changed"),
    [
        ("mcp__fs__readTextFile", {"filePath": "a.py"}, "read", ()),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, "read", ()),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, "write", ("a.py",)),
        ("MultiEdit", {"edits": [{"file_path": "a.py"}, {"file_path": "b.py"}]}, "edit", ("a.py", "b.py")),
        ("apply_patch", {"input": "--- a/a.py\n+++ b/a.py\n"}, "edit", ("a.py",)),
        ("list_directory", {"path": "src"}, "search", ()),
        ("write_todos", {"todos": []}, "plan", ()),
        ("change_plan", {"customer": 7, "plan": "gold"}, "other", ()),
        ("shell", {"command": ["bash", "-lc", "touch a.py"]}, "run", ("a.py",)),
        ("terminal", {"commands": [{"keystrokes": "ls\n"}, {"keystrokes": "pwd\n"}]}, "search", ()),
        ("python_repl", {"code": "1"}, "run", ()),
        ("delete_user", {"id": 7}, "other", ()),
    ],
)
def test_tools_by_the_conventions_of_their_names(tool, args, kind, changed):
    action = classify(tool, args)
    assert (action.kind, action.changed) == (kind, changed)


def test_the_key_ignores_order_and_commentary_but_not_content():
    assert shell("make").key == classify("bash", {"timeout": 5, "description": "Again", "command": "make"}).key
    assert (
        classify("pay", {"a": 1, "b": {"c": 2.0, "d": 3}}).key == classify("pay", {"b": {"d": 3, "c": 2}, "a": 1}).key
    )
    assert len({classify("file_bug", {"team": 1, "description": text}).key for text in "ab"}) == 2


def test_the_subject_is_the_aim():
    assert shell("cd /app && pytest -q 2>&1 | tail -5").subject == shell("pytest -q").subject != shell("ruff").subject
    first, second, other = (classify("edit", {"path": p, "old_string": s}) for p, s in ["ax", "ay", "bx"])
    assert first.subject == second.subject != other.subject


def test_the_summary_is_one_short_line_without_content():
    assert classify("write_file", {"content": "x" * 999, "path": "a.py", "description": "Save"}).summary == "a.py"
    assert classify("send", {"body": "word\n" * 999, "to": "ops"}).summary.startswith("to=ops body=word word")
    assert len(shell("echo " + "x" * 999).summary) == 200


def test_any_arguments_are_accepted():
    deep = []
    for _ in range(5_000):
        deep = [deep]
    odd = [{"a": deep}, {"path": "\ud800\x00"}, {"command": "'" + "<<" * 99_999}, {1: {2, 3}, "b": float("nan")}, {}]
    assert len({classify("run", args).key for args in odd}) == len(odd)
