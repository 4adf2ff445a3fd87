"""Print to the terminal, with control characters escaped so that text from a log cannot steer it."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from tqdm import tqdm

from langgraph_ctxgc.display import counted, one_line, text_table

# Control characters but for tab and line feed, marks that reorder or break lines, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def say(text: object) -> None:
    print(_printable(str(text), sys.stdout))


def say_table(head: Sequence[str], rows: Iterable[Sequence[object]], *, left: int) -> None:
    cells = [[_printable(one_line(str(cell)), sys.stdout) for cell in row] for row in rows]
    say(text_table([head, *cells], left=left) if cells else "(none)")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=repr))


def say_removed(threads: Sequence[str], *, dry_run: bool, more: str = "") -> None:
    say(f"{'Would remove' if dry_run else 'Removed'} {counted(len(threads), 'thread')}{more}.")
    for thread_id in threads:
        say(f"  {' '.join(thread_id.splitlines())}")


def complain(text: str) -> None:
    tqdm.write(_printable(f"ctxgc: {text}", sys.stderr), file=sys.stderr)  # above any progress bar


def _printable(text: str, stream: TextIO) -> str:
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
