from collections.abc import Iterator

from dash_ext.analysis.findings.finding import Finding
from dash_ext.analysis.findings.run import Run


def find(run: Run) -> Iterator[Finding]:
    yield from ()
