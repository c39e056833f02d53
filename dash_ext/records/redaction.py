"""Taking secrets out of what is recorded, before it is written."""

import itertools
import re
from collections.abc import Sequence

REMOVED = "[removed]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r".*(password|passwd|passphrase|secret|credential|apikey|accesskey|privatekey)s?"
    r"|(auth|access|api|hf|hub|github)token|pwd|authorization|cookies?|bearer"
)
_SECRET_LAST_WORD = frozenset({"auth", "dsn", "pass", "pat", "webhook"})
# In machine learning most tokens are pieces of text, and most keys are keys of a dict.
_TEXT_TOKEN = re.compile(
    r"bos|eos|eot|eod|pad|unk|sep|cls|class|mask|special|start|end|stop|per|next|first|last|max"
    r"|min|image|video|audio|blank|delimiter|prefix|suffix|middle|register|padding|unknown"
)
_SECRET_KEY = re.compile(
    r"api|access|account|app|auth|client|private|license|ssh|encryption|signing|master|service"
    r"|subscription|storage|aws|azure|wandb|openai|anthropic|comet|hf|kaggle"
)
_NOT_SECRET_PASS = frozenset({"forward", "backward", "single", "first", "second", "low", "high"})

# People leave "/" and "@" in passwords unescaped. Only digits before a "/" are a port instead.
_URL_USER = re.compile(
    r"(?<=://)(?:[^\s/?#@:]*:(?![0-9]+/)[^\s]{0,1000}|[^\s/?#]*)@(?=[^\s@/]*(?:[/?#\s]|$))"
)
_URL_SIGNATURE = re.compile(r"(?i)([?&](?:[\w-]*signature|sig|key|code)=)[^\s&#]+")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)(?=(=|["']:\s*)("[^"]*"|'[^']*'|[^\s&;,#]+))""")
_KNOWN_TOKEN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|gh[opsu]_\w{30,}|github_pat_\w{30,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16}"
    r"|Bearer\s+[\w.~+/=-]{8,})"
)


def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return False
    if any(map(_SECRET_WORD.fullmatch, words)):
        return True
    pairs = list(itertools.pairwise(["", *words]))
    if any(word in ("key", "keys") and _SECRET_KEY.fullmatch(before) for before, word in pairs):
        return True
    before, last = pairs[-1]
    if last in ("token", "tokens"):
        owned = _SECRET_KEY.fullmatch(before) is not None
        return owned or (last == "token" and not _TEXT_TOKEN.fullmatch(before))
    return last in _SECRET_LAST_WORD and before not in _NOT_SECRET_PASS


def redact_text(text: str) -> str:
    """Remove credentials in URLs, `password=...` and the like, and well-known kinds of token."""
    text = _URL_USER.sub(f"{REMOVED}@", text)
    text = _URL_SIGNATURE.sub(rf"\1{REMOVED}", text)
    text = _KNOWN_TOKEN.sub(REMOVED, text)
    kept, position = [], 0
    for match in _ASSIGNMENT.finditer(text):
        if match.start() >= position and is_secret_name(match[1]):
            kept += [text[position : match.start(3)], REMOVED]
            position = match.end(3)
    return "".join([*kept, text[position:]])


def redact_value(name: str, text: str) -> str:
    return REMOVED if is_secret_name(name) else redact_text(text)


def redact_arguments(arguments: Sequence[str]) -> tuple[str, ...]:
    """A command line without the values of `--token X`, `--token=X` and `token=X`."""
    kept = []
    for before, argument in itertools.pairwise(["", *arguments]):
        name, equals, _ = argument.partition("=")
        follows_flag = before.startswith("-") and "=" not in before and is_secret_name(before)
        if follows_flag and not argument.startswith("--"):
            kept.append(REMOVED)
        elif equals and re.fullmatch(r"[\w.+-]+", name) and is_secret_name(name):
            kept.append(f"{name}={REMOVED}")
        else:
            kept.append(redact_text(argument))
    return tuple(kept)
