import json

import pytest

from langgraph_ctxgc.results.actions import classify
from langgraph_ctxgc.results.error_lines import error_lines
from langgraph_ctxgc.results.outcome import apparent_error, diagnose

RUN = classify("bash", {"command": "./release.sh"})
API = classify("change_booking", {"booking": "B7"})
LOOK_UP = classify("get_order", {"order": "7"})
READ = classify("read_file", {"path": "notes.txt"})
GREP = classify("bash", {"command": "grep -rn error src"})
EDIT = classify("edit_file", {"path": "a.py", "old_string": "a", "new_string": "b"})

LASTING = {
    "permission": [
        "mkdir: cannot create directory '/srv/x': Permission denied",
        "An error occurred (AccessDenied) when calling the PutObject operation: no",
        'Error from server (Forbidden): pods is forbidden: User "ci" cannot list resource "pods"',
        "HTTP/1.1 403",
        "错误：没有权限写入该存储桶",
    ],
    "auth": ["fatal: Authentication failed for 'https://git.example/repo.git/'", "Error: 401 Unauthorized"],
    "quota": ["OSError: [Errno 28] No space left on device", "429 Too Many Requests"],
    "protected": ["ERROR:  cannot execute UPDATE in a read-only transaction"],
    "policy": ["Error: outbound traffic is blocked by the egress policy"],
    "constraint": ['ERROR:  update or delete on table "a" violates foreign key constraint "b_a_fkey"'],
    "missing": ["bash: line 1: terraform: command not found", "/bin/sh: 1: jq: not found"],
}
PASSING = [
    "ValueError: invalid literal for int() with base 10: 'x'",
    "src/a.c:3:9: error: expected ';' before 'return'",
    "src/a.ts(4,2): error TS2540: Cannot assign to 'x' because it is a read-only property.",
    "error[E0308]: mismatched types",
    "pkg/a.go:12:3: undefined: Foo",
    "--- FAIL: TestAccessDenied (0.00s)",
    "FAILED tests/test_quota.py::test_quota_exceeded - assert 1 == 2",
    "E       AssertionError: expected 403 Forbidden",
    "Tests:       2 failed, 9 passed, 11 total",
    "Tests run: 9, Failures: 1, Errors: 0, Skipped: 0",
    "thread 'main' panicked at src/main.rs:2:5",
    'Exception in thread "main" java.lang.NullPointerException',
    "make: *** [Makefile:9: all] Error 2",
    "CONFLICT (content): Merge conflict in a.py",
    "ls: cannot access 'x': No such file or directory",
    "curl: (7) Failed to connect to localhost port 80: Connection refused",
    "HTTP/2 503",
    "sqlite3.OperationalError: database is locked",
    "Segmentation fault (core dumped)",
    "2031-02-03T04:05:06Z ERROR worker lost its lease",
    "Fehler: Die Konfiguration ist unvollständig",
    "오류: 설정이 비어 있음",
]
UNKNOWN_WORDS = [
    "shard seven belongs to the payments team; ask them before touching it",
    "该集群只在周二接受变更",
    "Palvelin ei ota vastaan uusia asennuksia tällä viikolla",
]
NOISE = [
    lambda n: f"Compiling thiserror-part{n} v1.{n}.0",
    lambda n: f"[12:00:{n % 60:02}] uploading layer {n * 7919:x} ({n}/400), 0 errors",
    lambda n: f"正在处理第 {n} 批记录",
    lambda n: f"tests/test_denied.py::test_error_{n} PASSED [ {n // 4}%]",
    lambda n: f"retrying {'abcdefg'[n % 7] * 3} after connection reset" if n % 3 else f"fetched part {n}",
]


def buried(line, noise):
    return "\n".join([*map(noise, range(230)), line, *map(noise, range(230, 400))])


@pytest.mark.parametrize(("kind", "line"), [(kind, line) for kind, lines in LASTING.items() for line in lines])
def test_an_obstacle_rules_something_out_only_with_evidence(kind, line):
    amid = buried(line, NOISE[0])
    for text, flagged in [(line, False), (amid, True), (f"{amid}\nexit code 1", False)]:
        diagnosis = diagnose(RUN, text, flagged=flagged)
        assert (diagnosis.kind, diagnosis.lasting, bool(diagnosis.rules_out)) == (kind, True, True)
        assert line in diagnosis.cause
    assert diagnose(RUN, amid, flagged=False) is None
    guess = apparent_error(RUN, amid)
    assert (guess.cause, guess.lasting, guess.rules_out) == (line, False, "")


@pytest.mark.parametrize("tool", ["fetch_report", "search_orders", "sync", "upload_file"])
@pytest.mark.parametrize("line", ["HTTP/1.1 502 Bad Gateway", "export refused: the quota is used up", *UNKNOWN_WORDS])
def test_a_line_that_breaks_any_tools_progress_is_noticed(tool, line):
    for noise in [*NOISE, lambda n: f"Page {n} copied successfully."]:
        assert line in apparent_error(classify(tool, {"id": 7}), buried(line, noise)).cause


@pytest.mark.parametrize("line", PASSING)
def test_a_passing_failure_is_not_lasting(line):
    for text in (line, buried(line, NOISE[1])):
        diagnosis = diagnose(RUN, text, flagged=True)
        assert line in diagnosis.cause
        assert not diagnosis.lasting


def test_a_program_that_speaks_under_its_own_name_is_noticed_in_any_language():
    line = "mv: tiedostoa 'a' ei voi siirtää: Lupa evätty"
    assert apparent_error(classify("bash", {"command": "cd x && mv a /srv"}), line).cause == line


@pytest.mark.parametrize(
    ("tool", "args", "text"),
    [
        ("freeze_card", {"card": "7"}, "Your card has been frozen."),
        ("moderate", {"user": "7"}, '{"status": "blocked", "user": 7}'),
        ("deny_access", {"user": "7"}, "Access denied for user 7."),
        ("review_claim", {"claim": "7"}, "Claim rejected."),
        ("set_status", {"status": "failed"}, '{"job": 7, "status": "failed"}'),
        ("close_job", {"job": "7"}, "Job marked as failed."),
        ("purge", {"queue": "a"}, "Failed jobs purged: 3"),
        ("notify", {"text": "Error: upstream timed out"}, '{"message": "Error: upstream timed out"}'),
        ("notify", {"text": "FATAL: replica 2 is down"}, "FATAL: replica 2 is down"),
        ("get_build", {"build": "7"}, "The build failed."),
        ("check_stock", {"item": "7"}, "Could not find any in stock."),
        ("search_handbook", {"query": "limits"}, "Permission problems are not supported by the help desk."),
    ],
)
def test_a_state_an_echo_or_an_answer_is_no_evidence(tool, args, text):
    assert diagnose(classify(tool, args), text, flagged=False) is None


@pytest.mark.parametrize("flagged", [True, False])
@pytest.mark.parametrize(
    "frame",
    [
        lambda out: f"{out or '<no output>'}\n\nExit code: 1\n[Command failed with exit code 1]",
        lambda out: json.dumps({"stdout": out, "stderr": "", "exit_code": 1}),
    ],
)
@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cd src && rg -n old_name", ""),
        ("diff a.log b.log", "3c3\n< error: one\n---\n> error: two"),
        ("test -f done.flag && echo yes", ""),
        ("git diff --quiet", ""),
    ],
)
def test_a_predicate_that_says_no_has_not_failed(command, output, frame, flagged):
    assert diagnose(classify("bash", {"command": command}), frame(output), flagged=flagged) is None


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("grep x gone.txt", "grep: gone.txt: No such file or directory\nexit code 2"),
        ("cat gone.txt | grep x", "cat: gone.txt: No such file or directory\nexit code 1"),
        ("make && diff out want", "cc a.c\na.c:1:1: error: stray byte\nexit code 1"),
        ("grep -q x a.txt && ./ship", "exit code 1"),
    ],
)
def test_trouble_beside_a_predicate_is_a_failure(command, text):
    assert diagnose(classify("bash", {"command": command}), text, flagged=False)


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("line", UNKNOWN_WORDS)
@pytest.mark.parametrize("ending", ["", "\nBuild failed", "\nexit code 3", "\nError: the job did not finish"])
def test_a_flagged_result_gives_up_its_odd_line(line, noise, ending):
    assert line in diagnose(RUN, buried(line, noise) + ending, flagged=True).cause


def test_a_repeated_complaint_does_not_hide_the_real_one():
    text = buried("fatal: the index is corrupt", lambda n: f"ERROR probe {n} got no answer, going on")
    assert diagnose(RUN, text, flagged=True).cause.startswith("fatal: the index is corrupt")


@pytest.mark.parametrize(
    "text",
    [
        "Exit code 2\nnope",
        "nope\n[Command finished with exit code 137]",
        "<returncode>1</returncode>\n<output>\nnope\n</output>",
        "nope\nProcess exited with status 1",
        "nope\n退出码：1",
        '{"stdout": "", "stderr": "nope", "exit_code": 1}',
        '{"ok": false, "detail": "nope"}',
        "{'status': 'error', 'message': 'nope'}",
        '{"errors": [{"message": "nope"}], "data": null}',
        '{"statusCode": 409, "body": "nope"}',
        "ERROR:\nnope",
        "<tool_use_error>nope</tool_use_error>",
    ],
)
def test_an_outcome_stated_for_machines_needs_no_known_word(text):
    assert "nope" in diagnose(RUN, text, flagged=False).cause


def test_the_message_of_a_large_json_error_is_the_cause():
    body = {"trace": ["frame"] * 200, "error": {"code": 403, "message": "存储桶的写入权限已被收回"}}
    diagnosis = diagnose(API, json.dumps(body), flagged=False)
    assert (diagnosis.cause, diagnosis.kind) == ("存储桶的写入权限已被收回", "permission")


@pytest.mark.parametrize(
    ("action", "text"),
    [
        (RUN, "test result: ok. 12 passed; 0 failed; 0 ignored"),
        (RUN, "Tests run: 9, Failures: 0, Errors: 0"),
        (RUN, "Compiled with no errors"),
        (RUN, "测试完成，失败 0"),
        (RUN, "warning: unused variable `error`\nFinished dev profile"),
        (RUN, "ERROR worker lost its lease\nretrying\nstill going\n41 passed in 2s"),
        (RUN, "ValueError: shown on purpose\nexit code 0"),
        (RUN, "Quota: 12 of 100 used"),
        (RUN, "drwxr-xr-x 2 me me 4096 errors\n-rw-r--r-- 1 me me 12 failed.txt"),
        (RUN, ""),
        *[(RUN, buried("halfway", noise)) for noise in NOISE[:4]],
        (READ, 'def f():\n    raise PermissionError("access denied")\n'),
        (READ, "2031-02-03 ERROR disk is full\n2031-02-03 INFO stopping"),
        (READ, "On a bad flag the tool stops with exit code 2."),
        (READ, '{"error": "text shown on the error page"}'),
        (GREP, "src/a.c:3: error: handle this\nsrc/b.py:9:    raise ValueError('denied')"),
        (GREP, "<returncode>1</returncode>\n<output>\n</output>"),
        (classify("bash", {"command": "git log -3"}), "commit 1\n\n    Fix crash\n    fatal: bad object"),
        (classify("web_fetch", {"url": "https://example.org"}), "# Help\n\nError: access denied\n\nmeans that..."),
        (LOOK_UP, "Some calls fail.\nYou then see this:\nError: quota exceeded\nAsk for more.\nThen retry."),
        (EDIT, "Successfully replaced 'cannot connect' in a.py"),
        (API, "Created ticket 9: login failed on tablets"),
        (API, '{"error": null, "errors": [], "ok": true}'),
        (LOOK_UP, '{"id": 7, "status": "failed", "error": "card declined"}'),
        (LOOK_UP, "Order 7: the customer reports an error on the invoice"),
    ],
)
def test_talk_of_errors_is_no_failure(action, text):
    assert diagnose(action, text, flagged=False) is None


@pytest.mark.parametrize(
    ("action", "text"),
    [
        (READ, "Error: File 'notes.txt' not found"),
        (GREP, "grep: src: No such file or directory"),
        (EDIT, "Could not find the text to replace in a.py"),
        (API, "Payment failed: the bank said no"),
        (API, "发送失败，收件人已离职"),
        (API, '{"message": "Unable to reach the airline"}'),
        (classify("bash", {"command": "curl -i localhost"}), "HTTP/1.1 403 Forbidden\nexit code 0"),
    ],
)
def test_an_error_message_in_place_of_the_answer_is_a_failure(action, text):
    assert diagnose(action, text, flagged=False).cause == text.split("\n")[0]


@pytest.mark.parametrize(
    "text",
    [
        "",
        " " * 300_000,
        "error " * 50_000,
        "\n" * 300_000,
        "{" * 100_000 + "}",
        "\ud800 failed\x00",
        "İ" * 99 + "\nfatal: x",
        "错" * 100_000,
        "1:" * 100_000,
        '{"a":' * 20_000 + "1" + "}" * 20_000,
    ],
    ids=range(10),
)
def test_any_flagged_text_has_a_short_cause(text):
    assert 0 < len(diagnose(RUN, text, flagged=True).cause) <= 300


def test_error_lines_come_most_telling_first():
    lines = ["fetching", "the peer refused", "0 errors", "KeyError: 'a'", "test_denied.py", "KeyError: 'a'"]
    assert error_lines("\n".join(lines)) == [3, 1]
    assert error_lines(buried("fatal: x", lambda n: f"ERROR probe {n} got no answer")) == [230, 0]
