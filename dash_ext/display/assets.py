"""The front end's built files."""

from pathlib import Path

FOLDER = Path(__file__).parent.parent / "static"


def whole_plotly() -> str:
    """plotly.js with every kind of trace, for logged figures. Python's plotly comes with it."""
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def read_asset(name: str) -> str:
    try:
        return (FOLDER / name).read_text(encoding="utf-8")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"dash_ext was installed without its front end ({name} is missing from {FOLDER}). "
            "In a checkout, `make setup` builds it."
        ) from None
