"""Takes credentials out of text before it is stored. Every repeat is bounded or possessive, so work is linear."""

import re

REDACTED = "[redacted]"

_PRIVATE_KEY = re.compile(
    r"""-----BEGIN[ ][A-Z ]{0,30}PRIVATE[ ]KEY[A-Z ]{0,10}-----
    (?:(?:\s|\\[rn])*+(?:[A-Za-z0-9+/=]{20,}+|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*+))++
    (?:(?:[A-Za-z0-9+/=\s]|\\[rn]){0,100}+-----END[ ][A-Z ]{0,50}-----)?""",
    re.VERBOSE,
)
_ISSUED_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        sk-(?=[a-z_-]{0,200}+(?:[A-Z]|\d[a-z\d]{3}))[A-Za-z0-9_-]{20,}+
      | [sr]k_(?:live|test)_[A-Za-z0-9]{10,}+
      | (?:gh[pousr]|hf|npm|gsk|whsec)_[A-Za-z0-9]{20,}+
      | (?:github_pat_|lsv2_|glpat-|pypi-AgE|ya29\.)[A-Za-z0-9_-]{20,}+
      | xox[abeprs]-[A-Za-z0-9-]{10,}+
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | AIza[A-Za-z0-9_-]{30,}+
      | eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]*+
    )""",
    re.VERBOSE,
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,100}+:)(?!\d{1,5}[?#]|\$\{|\$[A-Z_]++@|[<{])[^\s/]{1,200}(?=@)")
_AUTHORIZATION = re.compile(
    r"(\b(?i:authorization[\"']?: ?[\"']?(?:basic|bearer|token)) )(?![A-Z]?[a-z]{1,17}+(?![\w+/=-]))"
    r"[\w~+/=-]++(?:\.[\w~+/=-]++)*+",
    re.ASCII,
)
_NAMED_VALUE = re.compile(
    r"""(?ix)
    (?P<name>
        (?: (?P<password>pass(?:word|wd|phrase)|(?<=[_-])secret
              | (?:api|auth|access|refresh|secret|private)[ _-]?(?:key|token)|client[ ]?secret)
          | secret | (?<![a-z])token )
        ["']?(?P<link>[ \t]{0,3}[:=][ \t]{0,3}|[ ]is[ ]|[ ])
      | \bbearer[ ]
    )
    (?P<value>"[^"\n]{1,500}+"|'[^'\n]{1,500}+'|(?-i:[^\s"'`,;&=\u2010-\U0010ffff])++=*+)"""
)
_REFERENCE = re.compile(
    r"[$<{\[]|os\.environ|process\.env|[A-Z]++(?:_[A-Z]++)++$|(?i:none|null|true|false)$|[\w.]++[(\[]"
    r"|(?:\w++\.)++(?i:\w{0,30}(?:key|secret|token|password))$|https?://|[~.]?(?:/[a-z\d_.-]++){2,}+$"
)
_TERM = re.compile(
    r"(?i)\b(?:(?:sha|aes|rsa|md|base|utf|hs|rs|es|ed|x|v|oauth|pbkdf|argon|rfc)-?\d{1,5}+(?:id)?|2fa|1password"
    r"|\d{1,4}+-?(?:char(?:acter)?|digit|bit|byte|minute|hour|day|month|year)s?|\d{4}-\d\d-\d\d)\b"
)
_STATE = re.compile(
    r"(?i)(?:[a-z]{3,}(?:ed|able|less|ory)|missing|pending|optional|unknown|invalid|valid|wrong|(?:in)?correct|weak|strong|empty|blank"
    r"|unset|set|reset|hidden|forgotten|lost|yes|no|ok|n/a|str|string|text|same)$"
)
_A_SENTENCE = re.compile(r"(?i)\b(?:must|should|cannot|is|are|too|least|not|your)\b")
_GOES_ON = re.compile(r"[,;]?[ \t]{1,3}+(?!\w{1,30}+[:=])[\w(?|]")
_LONGEST_WORD = 17


def redact(text: str) -> str:
    """Replace keys, tokens and passwords with a mark. The names around them stay, so the text still reads."""
    text = _PRIVATE_KEY.sub(REDACTED, text)
    text = _ISSUED_TOKEN.sub(REDACTED, text)
    text = _URL_PASSWORD.sub(rf"\1{REDACTED}", text)
    text = _AUTHORIZATION.sub(rf"\1{REDACTED}", text)
    return _NAMED_VALUE.sub(_without_value, text)


def cause_of(error: BaseException) -> str:
    """Another library's error for a warning: short, and without the credentials that it may quote."""
    return redact(f"{type(error).__name__}: {error}")[:300]


def _without_value(match: re.Match[str]) -> str:
    given = match["value"]
    value = given[1:-1] if given[0] in "\"'" else given.rstrip(".):?")
    if not value or not _is_secret(value, match):
        return match[0]
    return match["name"] + given.replace(value, REDACTED, 1)


def _is_secret(value: str, match: re.Match[str]) -> bool:
    """Whether a named value is a secret: it looks like one, or stands where nothing else would."""
    if _REFERENCE.match(value):  # says where the secret is kept, which is worth remembering
        return False
    link, quoted = (match["link"] or "").strip(), match["value"][0] in "\"'"
    if match["link"] == "=":
        is_setting = re.fullmatch(r"\d{1,5}|[a-z]++(?:_[a-z]++)++", value)  # max_token=4096, pad_token=eos_token
        return bool(match["password"]) or not is_setting
    rest = _TERM.sub("", value)
    if " " in value:
        return bool(link and match["password"]) and not _A_SENTENCE.search(value)
    if _STATE.match(value) or not any(map(str.isalnum, rest)):
        return False
    if link and match["password"] and quoted:
        return True
    ends = match["value"].endswith(".") or not _GOES_ON.match(match.string, match.end())
    if ends and link in (":", "=") and match["password"]:
        return value.isascii() and (value == rest or _looks_random(rest))
    # Within a sentence, "12-character" and "db-prod-2" are words.
    return any(map(_looks_random, [rest] if ends else re.split(r"[-/]", rest))) or bool(
        link and max(map(len, re.split(r"[-/_.]", rest))) > _LONGEST_WORD and rest.isascii()
    )


def _looks_random(text: str) -> bool:
    return len(text) >= 6 and any(map(str.isalpha, text)) and bool(re.search(r"\d|\w[!@#$%^*+]++\w", text))
