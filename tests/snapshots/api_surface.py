"""Describes the public API as names and signatures, with no annotations and no module paths.

`python -m tests.snapshots.api_surface` records the installed release in `public_api/`.
"""

import argparse
import inspect
import json
import tempfile
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from langgraph_ctxgc.cli import main
from tests.snapshots.api_samples import samples

RELEASES = Path(__file__).parent / "public_api"
MODULES = ("langgraph_ctxgc", "langgraph_ctxgc.replay", "langgraph_ctxgc.demo")
# Exported to be read and annotated. Only the package makes them.
RESULT_TYPES = {
    *("Composition", "Draft", "Entry", "Erasure", "Event", "Exchange", "Explanation", "Facts", "Failure", "HeapObject"),
    *("Miss", "Operation", "Pass", "Pin", "Plan", "Quiz", "QuizEstimate", "QuizQuestion", "QuizScore", "Replay"),
    *("ReportedUsage", "Rows", "Run", "Scope", "Score", "Standing", "Text", "Thread", "Usage", "Version"),
}
# These may be tuned, as long as they have a default.
TUNED = {"Layers": {"user_words", "failures", "digest", "masked", "recent", "facts"}}
# Without an underscore, yet named by no page or notebook.
INTERNAL = {
    "ContextGC": "name raise_error wrap_tool_call",
    "Fact": "from_record holds_at id merged redacted searchable to_record",
    "GCSaver": "aget_transcript get_transcript store",
    "Layers": "retained",
    "Milestone": "as_json from_json require_room",
    "OnnxEmbeddings": "after_fork_in_child after_fork_in_parent before_fork can_read watch_forks",
    "Plan": "state",
    "Scope": "key",
    "ScriptedModel": "model_config",
    "<failure>": "first_address key subject",
    "<operation>": "attempt id key step",
    "<fact version>": "token",
}
# Of these, which are mostly internal, only the documented part is public.
DOCUMENTED = {
    "Draft": "objects tokens standing older_than recent_tokens masked_tokens",
    "<object>": "address kind text exchanges",
    "<exchange>": "address tool args result failure",
    "<result>": "text tokens",
    "<standing>": "age references generation worth",
}
# The first release returned these types without exporting them, so its record knows them by a label.
INTERNAL |= {
    "Failure": INTERNAL["<failure>"],
    "Operation": INTERNAL["<operation>"],
    "Version": INTERNAL["<fact version>"],
}
DOCUMENTED |= {
    "HeapObject": DOCUMENTED["<object>"],
    "Exchange": DOCUMENTED["<exchange>"],
    "Text": DOCUMENTED["<result>"],
}


def surface(*, for_record=False):
    """Each name with its description. A record leaves out what is internal, or inherited from other packages."""
    found, exported = {}, {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            constructed = callable(value) and not _is_error(value) and not (for_record and name in RESULT_TYPES)
            found[f"{module.__name__}.{name}"] = _signature(value, TUNED.get(name, ())) if constructed else "present"
            if isinstance(value, type):
                exported[name] = value
    for name, kind in exported.items():
        for base in kind.__mro__[1:]:
            if base in exported.values() or base in (Exception, ValueError, UserWarning):
                found[f"{name} is a {base.__name__}"] = "present"
    with tempfile.TemporaryDirectory() as folder, samples(Path(folder)) as returned:
        for label, owner in {**exported, **returned}.items():
            for name in _recorded_names(label, owner) if for_record else _names(owner):
                found[f"{label}.{name}"] = _member(owner, name)
            if isinstance(owner, list):
                found[f"{label} is a list"] = "present"
    return found | dict(_commands("ctxgc", _parser()))


def _is_error(value):
    return isinstance(value, type) and issubclass(value, Exception)


def _class_of(owner):
    return owner if isinstance(owner, type) else type(owner)


def _names(owner):
    names = {*dir(owner), *getattr(owner, "__dataclass_fields__", ())}
    return sorted(name for name in names if not name.startswith("_") or name in ("__enter__", "_repr_html_"))


def _recorded_names(label, owner):
    if label in DOCUMENTED:
        return sorted(DOCUMENTED[label].split())
    foreign = [base for base in _class_of(owner).__mro__ if not base.__module__.startswith("langgraph_ctxgc")]
    ours = {name for base in _class_of(owner).__mro__ if base not in foreign for name in vars(base)}
    inherited = {name for base in foreign for name in dir(base)} - ours
    return [name for name in _names(owner) if name not in {*inherited, *INTERNAL.get(label, "").split()}]


def _member(owner, name):
    """Fields and properties read alike, so either may become the other."""
    member = inspect.getattr_static(_class_of(owner), name, None)
    if name in getattr(owner, "__dataclass_fields__", ()):
        return "present"
    if isinstance(member, classmethod | staticmethod):
        return _signature(getattr(owner, name))
    return _signature(member.__get__(object())) if inspect.isfunction(member) else "present"


def _signature(function, tuned=()):
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter, tuned))
        for parameter in inspect.signature(function).parameters.values()
    ]
    text = str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")
    return f"async {text}" if inspect.iscoroutinefunction(function) else text


def _default(parameter, tuned):
    if parameter.default is parameter.empty:
        return parameter.empty
    return parameter.default if _is_literal(parameter.default) and parameter.name not in tuned else ...


def _is_literal(value):
    return all(map(_is_literal, value)) if type(value) is tuple else type(value) in (type(None), bool, int, float, str)


def _parser():
    """`main` builds its parser out of sight, so it is caught as it starts to parse."""
    spy = mock.patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit)
    with spy as parse, suppress(SystemExit):
        main([])
    return parse.call_args.args[0]


def _commands(command, parser):
    """A command reads as a function of its positional arguments and required flags. Each flag has an entry too."""
    positional, rest, required = [], [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            required += ["subcommand"] * action.required
            for name, subparser in action.choices.items():
                yield from _commands(f"{command} {name}", subparser)
        elif action.option_strings:
            required += [action.dest] * action.required
            has_default = action.default is not None and _is_literal(action.default)
            value = f"takes a value, by default {action.default!r}" if has_default else "takes a value"
            for flag in action.option_strings:
                yield f"{command} {flag}", "switch" if action.nargs == 0 else value
        else:
            if action.nargs != "*":
                positional.append(action.dest + "=..." * (action.nargs == "?"))
            rest += ["*more"] * (action.nargs in ("*", "+"))
    parts = [*positional, *["/"] * bool(positional), *(rest or ["*"] * bool(required)), *required]
    yield command, f"({', '.join(parts)})"


if __name__ == "__main__":
    recorded = json.dumps(surface(for_record=True), indent=0, sort_keys=True)
    # A release's record is never rewritten.
    with (RELEASES / f"{version('langgraph-ctxgc')}.json").open("x", encoding="utf-8") as file:
        file.write(recorded + "\n")
