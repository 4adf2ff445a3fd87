"""Generated conversations to replay."""

import json


def module_text(number, lines=30):
    return "\n".join(f"def handler_{number}_{n}(request): return render(request, {n})" for n in range(lines))


def step(number, tool, args, output, **reply):
    call = {"id": f"c{number}", "function": {"name": tool, "arguments": json.dumps(args)}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call], **reply},
        {"role": "tool", "tool_call_id": f"c{number}", "content": output},
    ]


def reading_session(steps, *, gap=10, then=()):
    """An agent reads `steps` files of about 450 tokens, `gap` seconds apart."""
    log = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": "Review every handler."}]
    for n in range(steps):
        log += step(n, "read_file", {"path": f"app/module_{n}.py"}, module_text(n), ts=1_750_000_000 + gap * n)
    return [*log, *then, {"role": "assistant", "content": "Reviewed.", "ts": 1_750_000_000 + gap * steps}]


def save(path, log):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(log), encoding="utf-8")
    return str(path)
