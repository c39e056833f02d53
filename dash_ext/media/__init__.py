"""What `log` takes besides numbers: a module for each kind."""

from dash_ext.media import figures, images, tables
from dash_ext.media.base import CopiedMedia, check_size
from dash_ext.media.text import Text


def _one(value: object) -> CopiedMedia | None:
    if isinstance(value, CopiedMedia):
        return value
    if isinstance(value, str):
        return Text(value)
    if images.is_pil(value):
        return images.Image(value)
    return figures.copied(value) or tables.copied(value)


def copied(name: str, value: object) -> list[CopiedMedia] | None:
    """The media that `value` is or lists, as they are now. None for anything else."""
    is_list = isinstance(value, list | tuple)
    found: list[CopiedMedia] = []
    size = 0
    try:
        for member in value if isinstance(value, list | tuple) else [value]:
            if (media := _one(member)) is None:
                if found:
                    raise TypeError(f"its list has both media and a {type(member).__name__}")
                return None
            size += media.size
            check_size("the list" if is_list else "it", size)
            found.append(media)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot log {name!r}: {error}") from None
    return found
