"""Taking secrets out of what is recorded, before it is written.

In machine learning most tokens are pieces of text and most keys are keys of a dict. So some names
are secret whatever they hold, and others only if their value could be a credential.
"""

import itertools
import re
from collections.abc import Sequence
from typing import TypeVar

REMOVED = "[removed]"

Item = TypeVar("Item")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OWNERS = (
    "api|access|account|admin|app|auth|bot|client|db|encryption|license|master|private|refresh"
    "|service|session|signing|smtp|ssh|storage|subscription|anthropic|aws|azure|cohere|comet|gemini"
    "|gh|github|gitlab|google|groq|hf|hub|kaggle|mistral|mlflow|neptune|openai|slack|wandb"
)
# Matched against each word, and against each two neighbours written as one.
_SECRET_WORD = re.compile(
    r"(password|passwd|passphrase|secret|credential)s?|pwd|jwt|authorization|bearer|webhook"
    rf"|({_OWNERS})(keys?|tokens?|pass|pw|pat)|\w+(password|secret|apikey)"
)
_DOUBTFUL_LAST_WORD = frozenset({"token", "auth", "dsn", "pass", "pw", "cookie", "cookies"})
_TEXT_TOKEN = re.compile(
    r"bos|eos|sos|eot|eod|pad|unk|oov|sep|cls|class|mask|special|start|end|stop|next|first|last"
    r"|img|image|video|audio|blank|delimiter|prefix|suffix|middle|padding|unknown|think"
    r"|placeholder|initializer|forward|backward"
)
_HARMLESS_VALUE = re.compile(r"(?i)[-+]?[\d.]{1,9}|true|false|none|null|<.*>|\[.*\]|")
_RANDOM_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+-][\w+/=.-]{15,}")

# People leave "/" and "@" in passwords unescaped. Only digits before a "/" are a port instead.
_URL_USER = re.compile(
    r"(?<=://)(?:[^\s/?#@:]*:(?![0-9]+/)[^\s]{0,1000}|[^\s/?#]*)@(?=[^\s@/]*(?:[/?#\s]|$))"
)
_URL_SIGNATURE = re.compile(r"(?i)([?&](?:[\w-]*signature|sig|key|code)=)[^\s&#]+")
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]+)(?=["']?[ ]?[=:][ ]*("[^"]*"|'[^']*'|(?:Basic |Bearer )?[^\s&;,#]+))"""
)
_KNOWN_TOKEN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|gh[opsu]_\w{30,}|github_pat_\w{30,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16}"
    r"|Bearer\s+[\w.~+/=-]{8,})"
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _always_secret(words: list[str]) -> bool:
    pairs = [first + second for first, second in itertools.pairwise(words)]
    return any(map(_SECRET_WORD.fullmatch, words + pairs))


def is_secret(name: str, value: object) -> bool:
    words = _words(name)
    if not words or value is None or isinstance(value, bool):
        return False
    if _always_secret(words):
        return True
    if isinstance(value, int | float):
        return False
    before, last = ["", *words][-2:]
    if last in _DOUBTFUL_LAST_WORD and not _TEXT_TOKEN.fullmatch(before):
        return not (isinstance(value, str) and _HARMLESS_VALUE.fullmatch(value))
    suspect = not {"token", "key"}.isdisjoint(words)
    return suspect and isinstance(value, str) and _RANDOM_VALUE.fullmatch(value) is not None


def redact_text(text: str) -> str:
    """Remove credentials in URLs, `password=...` and the like, and well-known kinds of token."""
    text = _URL_USER.sub(f"{REMOVED}@", text)
    text = _URL_SIGNATURE.sub(rf"\1{REMOVED}", text)
    text = _KNOWN_TOKEN.sub(REMOVED, text)
    kept, position = [], 0
    for match in _ASSIGNMENT.finditer(text):
        if match.start() >= position and is_secret(match[1], match[2].strip("\"'")):
            kept += [text[position : match.start(2)], REMOVED]
            position = match.end(2)
    return "".join([*kept, text[position:]])


def redact_value(name: str, text: str) -> str:
    return REMOVED if is_secret(name, text) else redact_text(text)


def redact_arguments(arguments: Sequence[Item]) -> list[Item | str]:
    """A command line, or a list like one, without the values of `--token X` and `token=X`."""
    kept: list[Item | str] = []
    # What the next argument is the value of.
    owner = ""
    for argument in arguments:
        text = argument if isinstance(argument, str) else ""
        name, equals, value = text.partition("=")
        named = re.fullmatch(r"[\w.+-]+", name) is not None
        if owner and not text.startswith("--") and is_secret(owner, argument):
            kept.append(REMOVED)
            # A plural flag takes several values.
            owner = owner if owner.startswith("-") and owner.endswith("s") else ""
            continue
        if named and equals and is_secret(name, value):
            kept.append(f"{name}={REMOVED}")
        else:
            kept.append(redact_text(text) if text else argument)
        flag = name.startswith("-") and not name.startswith(("--no-", "--no_"))
        takes_value = named and not equals and (flag or _always_secret(_words(name)))
        owner = name if takes_value else ""
    return kept
