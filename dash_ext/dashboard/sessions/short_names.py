"""Long names cut down to the parts that tell them apart."""

import functools
import re
from collections import defaultdict

# What fits in a legend's entry or a list's row.
ROOM = 24
# A word keeps the numbers that follow it, as in `seed-3`, `lr=1e-4` and `wd_0.1`.
_WORD = re.compile(r"[-_/,;|\s]*[^-_/,;|\s]+(?:[-_\s]\d[^-_/,;|\s]*)*|.+", re.S)
_SEPARATORS = "-_/,;| \t"
_CUT = "…"


@functools.lru_cache(maxsize=16)
def short_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Names that differ stay different. One that fits, or resembles no other, stays whole."""
    words = {name: _WORD.findall(name) for name in names if len(name) > ROOM}
    kept = {name: list(range(len(own))) for name, own in words.items()}
    families = [(list(words), 0)]
    while families:
        family, start = families.pop()
        if len(family) < 2:
            continue
        bare = {n: {i: words[n][i].lstrip(_SEPARATORS) for i in kept[n][start:]} for n in family}
        # Names that begin differently can be told apart even when their ends are cut.
        by_first = defaultdict(list)
        for name in family:
            by_first[next(iter(bare[name].values()), None)].append(name)
        if len(by_first) == 1 or start:
            shared = set.intersection(*(set(own.values()) for own in bare.values()))
            by_first.clear()
            for name in family:
                rest = [i for i, word in bare[name].items() if word not in shared]
                kept[name][start:] = rest
                if rest and len(_spelled(words[name], kept[name])) > ROOM:
                    by_first[bare[name][rest[0]]].append(name)
        families += [(one, start + 1) for first, one in by_first.items() if first is not None]
    short = {name: _spelled(words[name], kept[name]) for name in words}
    short |= _without_shared_start(short)
    owners = defaultdict(set)
    for name in names:
        owners[short.get(name, name)].add(name)
    return tuple(
        short[name] if name in short and len(owners[short[name]]) == 1 else name for name in names
    )


def _spelled(words: list[str], kept: list[int]) -> str:
    # A name that is only the stem of the others is told by its end.
    kept = kept or [len(words) - 1]
    text, expected = "", 0
    for position in kept:
        word = words[position]
        text += word if position == expected else _CUT + word.lstrip(_SEPARATORS)
        expected = position + 1
    return text + _CUT * (expected < len(words))


def _without_shared_start(short: dict[str, str]) -> dict[str, str]:
    """For names that differ only far inside one word, such as a timestamp."""
    alike = defaultdict(list)
    for name, text in short.items():
        if len(text) > ROOM:
            alike[text[: ROOM // 2]].append(name)
    found: dict[str, str] = {}
    for family in alike.values():
        texts = [short[name] for name in family]
        # A few shared characters stay, so that a number is not read from its middle.
        columns = enumerate(zip(*texts, strict=False))
        shared = next((i for i, column in columns if len(set(column)) > 1), min(map(len, texts)))
        start = shared - ROOM // 4
        if len(set(texts)) > 1:
            found |= {name: _CUT + short[name][start:] for name in family}
    return found
