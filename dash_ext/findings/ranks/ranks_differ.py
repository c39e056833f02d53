"""The ranks of a job differ in software or settings, which can change results or hang it."""

from dash_ext.findings.facts.wording import capital, named
from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.store.ranks.rank_facts import Difference

_MOST_LISTED, _MOST_VALUES, _LONGEST_VALUE = 8, 3, 80

RULE = Rule(
    "ranks-differ",
    when="Packages, Python, CUDA, the driver, the commit, the kind of GPU, framework settings, "
    "recorded environment variables or the config that was given differ. Names such as `seed`, "
    "`rank` and `device` are left out.",
    subject="The ranks that differ from most",
    order=95,
)


def _sentence(difference: Difference) -> str:
    values = [
        f"{'absent' if value is None else f'`{value[:_LONGEST_VALUE]}`'} in {named(ranks)}"
        for value, ranks in difference.values[:_MOST_VALUES]
    ]
    topic = "" if difference.topic in ("version", "hardware") else f" {difference.topic}"
    rest = ", and so on" * (len(difference.values) > _MOST_VALUES)
    return f"The{topic} `{difference.name}` is {', and '.join(values)}{rest}."


def find(run: Run) -> Findings:
    ranks = run.roster.ranks
    found = run.roster.differences()
    if not found:
        return
    odd = sorted({rank for one in found for _, ranks in one.values[1:] for rank in ranks})
    more = len(found) - 1
    rest = [f"{len(found) - _MOST_LISTED:,} more differ."] * (len(found) > _MOST_LISTED)
    yield Finding(
        RULE.id,
        None,
        named(odd),
        f"{capital(named(odd))} {'differ' if len(odd) > 1 else 'differs'} from the others in "
        f"`{found[0].name}`" + (f" and {more:,} more" if more else ""),
        " ".join([*map(_sentence, found[:_MOST_LISTED]), *rest]),
        "Start every rank from the same image or environment, with the same settings. Ranks that "
        "differ can disagree in their results, or hang in a collective call.",
        _link=Link(worker=ranks[odd[0]].worker_id),
    )
