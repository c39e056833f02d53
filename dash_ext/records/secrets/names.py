"""Which names, with which values, are a secret's.

In machine learning most tokens are pieces of text and most keys are keys of a dict. So some names
are secret whatever they hold, and others only if their value could be a credential.
"""

import enum
import functools
import itertools
import numbers
import re
from collections.abc import Mapping
from pathlib import PurePath

# The end of a dotted name says what it holds, and no real name is longer.
_MAX_NAME = 200

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OWNERS = (
    "api|access|account|admin|app|auth|bot|client|consumer|db|deploy|encryption|license|master"
    "|oauth|private|refresh|sas|service|session|signing|smtp|ssh|storage|subscription"
    "|anthropic|aws|azure|clearml|cohere|comet|databricks|deepseek|discord|gemini|gh|github|gitlab"
    "|google|groq|hf|hub|huggingface|kaggle|mistral|mlflow|neptune|openai|openrouter|pinecone"
    "|replicate|roboflow|slack|telegram|wandb"
)
# Matched against each word, and against each two neighbours written as one.
_SECRET_WORD = re.compile(
    r"(password|passwd|passphrase|secret|credential)s?|creds|pwd|jwt|authorization|bearer|webhook"
    r"|(notify|notification|apprise)(urls?|address(es)?)|extnotify"
    rf"|({_OWNERS})(keys?|tokens?|pass|pw|pat)"
)
_SECRET_ENDINGS = ("password", "secret", "apikey", "authtoken", "accesstoken")
_DOUBTFUL_LAST_WORD = frozenset(
    {"token", "auth", "dsn", "pass", "pw", "cookie", "cookies", "notify"}
)
_SUSPECT_WORDS = frozenset({"token", "tokens", "key", "login"})
_STEMS = re.compile(
    r"pas|pw|pat|secret|cred|jwt|auth|bearer|hook|key|token|dsn|cookie|login|notif|apprise"
)
_TEXT_TOKEN = re.compile(
    r"bos|eos|sos|eot|eod|pad|unk|oov|sep|cls|class|mask|special|start|end|stop|next|first|last"
    r"|img|image|video|audio|blank|delimiter|prefix|suffix|middle|padding|unknown|think"
    r"|placeholder|initializer|forward|backward"
)
# Such a token is nearly always a piece of text, but a service could call its credential so.
_LIKELY_TEXT_TOKEN = re.compile(
    r"instance|concept|subject|trigger|identifier|rare|style|modifier|lang|language|src|tgt|source"
    r"|target|task|prompt|query|question|answer|label|word|text|newline|space|yes|no|positive"
    r"|negative|unexpected|expected|illegal|unrecogni[sz]ed|predicted|generated|likely|previous"
    r"|following|each|every|per"
)
# A short word, a language's code such as `en_XX`, or punctuation.
_PIECE_OF_TEXT = re.compile(
    r"[\W_Ġ]{0,3}(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,5})?"
    r"(?:[_-][A-Z][A-Za-z]{1,3}| [a-z]{1,12})?[\W_]{0,3}"
)
# As in `secret_len` and `credentials_path`: the last word says that the value is about a secret.
_MEASURES = frozenset(
    {"len", "length", "size", "dim", "bits", "bytes", "count", "weight", "scale", "ttl", "timeout"}
)
_PLACES = frozenset({"path", "file", "filename", "filepath", "dir", "directory", "folder"})
_NUMBER = re.compile(r"[-+]?[\d.]{1,9}")
_PATH = re.compile(r"(?:[~.]{0,2}/|[A-Za-z]:\\|[a-z\d]{2,5}://).*|[a-z_.-]{1,40}/.*")
_FILE_ENDINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".env", ".txt", ".pem", ".key")
_HARMLESS_VALUE = re.compile(r"""(?i)[-+]?[\d.]{1,9}|true|false|none|null|<.*>|\[[^"']*\]|""")
_CREDENTIAL_LETTERS = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+-][\w+/=.-]{15,}")
_SEPARATOR = re.compile(r"[/._-]")
_READABLE_PART = re.compile(
    r"(?:[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{2,20}){0,2}|[A-Z]{1,8})?(?:\d{1,8}(?:[xv]\d)?[A-Za-z]?)?"
)

# The two halves of an entry such as {"name": "DB_PASSWORD", "value": ...}.
_NAMING_WORDS = frozenset({"name", "key", "header", "variable", "var", "env", "field", "param"})
_HOLDING_WORDS = frozenset({"value", "values", "val", "default"})


class Secrecy(enum.Enum):
    """When a value under a name is a secret."""

    NEVER = enum.auto()
    IF_RANDOM = enum.auto()
    UNLESS_TEXT = enum.auto()
    UNLESS_HARMLESS = enum.auto()
    UNLESS_NUMBER = enum.auto()
    UNLESS_PATH = enum.auto()
    ALWAYS = enum.auto()


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[-_MAX_NAME:])]


def could_name_a_secret(text: str) -> bool:
    """A quick test that rules out most text: every word that `secrecy` minds has a stem."""
    return _STEMS.search(text.lower()) is not None


def secrecy(name: str) -> Secrecy:
    name = name[-_MAX_NAME:]
    return _secrecy(name) if could_name_a_secret(name) else Secrecy.NEVER


@functools.lru_cache(maxsize=4096)
def _secrecy(name: str) -> Secrecy:
    parts = words(name)
    pairs = [first + second for first, second in itertools.pairwise(parts)]
    before, last = ["", "", *parts][-2:]
    if any(_SECRET_WORD.fullmatch(one) or one.endswith(_SECRET_ENDINGS) for one in parts + pairs):
        if last in _MEASURES:
            return Secrecy.UNLESS_NUMBER
        return Secrecy.UNLESS_PATH if last in _PLACES else Secrecy.ALWAYS
    if last == "token" and _LIKELY_TEXT_TOKEN.fullmatch(before):
        return Secrecy.UNLESS_TEXT
    if last in _DOUBTFUL_LAST_WORD and not _TEXT_TOKEN.fullmatch(before):
        return Secrecy.UNLESS_HARMLESS
    return Secrecy.NEVER if _SUSPECT_WORDS.isdisjoint(parts) else Secrecy.IF_RANDOM


def looks_random(text: str) -> bool:
    """Long, of letters and digits, and no path, model id or name like `layer1.0.conv1.bias`."""
    if not _CREDENTIAL_LETTERS.fullmatch(text):
        return False
    parts = _SEPARATOR.split(text)
    return len(parts) == 1 or not all(map(_READABLE_PART.fullmatch, parts))


def is_secret(name: str, value: object) -> bool:
    level = secrecy(name)
    if level is Secrecy.NEVER or value is None or isinstance(value, bool):
        return False
    if level is Secrecy.ALWAYS:
        return not _is_credentials_file(name, value)
    if level is Secrecy.UNLESS_PATH:
        return not _is_path(value)
    if isinstance(value, numbers.Real):
        return False
    if not isinstance(value, str):
        return level is not Secrecy.IF_RANDOM
    if level is Secrecy.UNLESS_NUMBER:
        return not _NUMBER.fullmatch(value)
    if level is Secrecy.UNLESS_TEXT:
        return not _is_piece_of_text(value)
    if level is Secrecy.UNLESS_HARMLESS:
        return not _HARMLESS_VALUE.fullmatch(value)
    return looks_random(value)


def _is_piece_of_text(value: str) -> bool:
    return bool(_HARMLESS_VALUE.fullmatch(value) or _PIECE_OF_TEXT.fullmatch(value))


def _is_path(value: object) -> bool:
    if not isinstance(value, str) or not (_PATH.fullmatch(value) or value.endswith(_FILE_ENDINGS)):
        return isinstance(value, PurePath)
    return not any(map(looks_random, value.split("/")))


def _is_credentials_file(name: str, value: object) -> bool:
    """Clients take `credentials` as a file's name too. A password may look like anything."""
    takes_file = words(name)[-1] in ("credentials", "creds", "secrets", "key")
    return takes_file and _is_path(value) and str(value).endswith(_FILE_ENDINGS)


def is_text_in_sentence(before: str, name: str, value: str) -> bool:
    """As in "Unexpected token: foo", where the word `before` the name says what kind it is."""
    kind = before.lower()
    of_text = _TEXT_TOKEN.fullmatch(kind) or _LIKELY_TEXT_TOKEN.fullmatch(kind)
    return bool(of_text) and name.lower() in ("token", "pass") and _is_piece_of_text(value)


def is_group(name: str) -> bool:
    """Whether its members may be credentials, as in `{"tokens": {"hf": ...}}`."""
    return name.lower() == "keys" or name.lower().endswith("tokens")


def is_secret_in_group(member: str, value: object) -> bool:
    """Counts and pieces of text are grouped so too."""
    if not isinstance(value, str) or _HARMLESS_VALUE.fullmatch(value):
        return False
    return is_secret(f"{member}_tokens", value)


def names_given_apart(fields: Mapping[str, object]) -> dict[str, str]:
    """For `{"name": "DB_PASSWORD", "value": ...}`, `{"value": "DB_PASSWORD"}`.

    The two keys begin alike, as `ParameterKey` and `ParameterValue` do.
    """
    named: dict[tuple[str, ...], str] = {}
    for key, value in fields.items():
        if isinstance(value, str) and secrecy(value) is not Secrecy.NEVER:
            *start, last = words(key) or [""]
            if last in _NAMING_WORDS:
                named[tuple(start)] = named[()] = value
    found = {}
    for key in fields if named else ():
        *start, last = words(key) or [""]
        if last in _HOLDING_WORDS and tuple(start) in named:
            found[key] = named[tuple(start)]
    return found
