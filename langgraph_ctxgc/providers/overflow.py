"""Recognises refusals that a changed request can cure, whether the error is typed or only worded that way."""

import re
from collections.abc import Iterator

from langchain_core.exceptions import ContextOverflowError

_WORDING = re.compile(
    r"context_length_exceeded|contextwindowexceeded|exceed_context_size|request_too_large"
    r"|(?:prompt|input) (?:is )?too long|maximum (?:context|prompt|model) length"
    r"|exceed(?:s|ed)? (?:[\w']{1,12} ){0,4}context (?:window|size|length|limit)"
    r"|context (?:window|size|length|limit) (?:has been |was |is )?exceeded|context length is only"
    r"|input tokens exceed|too many input tokens|exceeds the maximum number of tokens|exceeded model token limit"
)
_REASONING_WORDING = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?(?:redacted_)?thinking"
    r"|thinking.? blocks? .{0,60}cannot be modified"
    r"|(?:corrupted|invalid) thought.signature|thought.signature is (?:not valid|invalid)|invalid_encrypted_content"
    r"|encrypted content .{0,80}could not be verified|reasoning.? was provided without its required"
)
_NUMBER = r"(\d[\d,]{0,12})"
_SENT, _LIMIT = (
    re.compile("|".join(wording.replace("#", _NUMBER) for wording in wordings))
    for wordings in (
        (
            r"too long: # tokens",
            r"(?:resulted in|request has|request contains|you passed|contains at least) # (?:input )?tokens",
            r"# in (?:the messages|your prompt)",
            r"(?:input token count|request) \(#",
            r"context limit: # \+",
        ),
        (
            r"> # maximum",
            r"(?:context|prompt) length is (?:only )?#",
            r"(?:configured limit of|model token limit:) #",
            r"(?:tokens allowed|context size) \(#",
            r"\+ \d{1,9} > #",
        ),
    )
)
_TEXT_LIMIT = 4000


def is_overflow(error: BaseException) -> bool:
    """Whether a smaller request could succeed where this one failed. Rate limits are not overflows."""
    for cause in _causes(error):
        if getattr(cause, "status_code", None) == 429 or getattr(cause, "code", None) == 429:
            return False
        if isinstance(cause, ContextOverflowError) or _WORDING.search(_text(cause)):
            return True
    return False


def refuses_reasoning(error: BaseException) -> bool:
    """Whether the request failed for the reasoning in it, and could succeed without."""
    return any(_REASONING_WORDING.search(_text(cause)) for cause in _causes(error))


def overflow_sizes(error: BaseException) -> tuple[int | None, int | None]:
    """The tokens that were sent and the limit, each as far as the error's text gives it."""
    text = "\n".join(map(_text, _causes(error)))
    return _number(_SENT, text), _number(_LIMIT, text)


def _causes(error: BaseException) -> Iterator[BaseException]:
    """An error and what it was raised from. Not what it interrupted: that may be an overflow already dealt with."""
    cause: BaseException | None = error
    for _ in range(8):
        if cause is None:
            return
        yield cause
        cause = cause.__cause__


def _text(error: BaseException) -> str:
    return str(error)[:_TEXT_LIMIT].lower()


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[found.lastindex or 0].replace(",", "")) if found else None
