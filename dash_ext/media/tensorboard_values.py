"""The media in a value of one of TensorBoard's summaries, whether it is live or in a file."""

from typing import Any

from dash_ext.media.base import CopiedMedia
from dash_ext.media.encoded import EncodedAudio, EncodedImage
from dash_ext.media.text import Text

# What `add_text` puts after its tag.
TEXT_SUFFIX = "/text_summary"


def media_of(value: Any, plugin: str) -> list[CopiedMedia]:
    form = value.WhichOneof("value")
    if form == "image":
        data = value.image.encoded_image_string
        # `add_video` writes an animation.
        return [] if data.startswith(b"GIF") else [EncodedImage(data)]
    if form == "audio":
        return [EncodedAudio(value.audio.encoded_audio_string)]
    strings = list(value.tensor.string_val) if form == "tensor" else []
    if plugin == "images":
        # After the width and the height.
        return [EncodedImage(data) for data in strings[2:]]
    if plugin == "audio":
        pairs = zip(strings[::2], strings[1::2], strict=False)
        return [EncodedAudio(data, label.decode(errors="replace")) for data, label in pairs]
    if plugin != "text" or not strings:
        return []
    cells, axes = [one.decode(errors="replace") for one in strings], value.tensor.tensor_shape.dim
    width = max(1, axes[-1].size) if len(axes) > 1 else 1
    lines = ("\t".join(cells[start : start + width]) for start in range(0, len(cells), width))
    return [Text("\n".join(lines), is_asked_for=False)]
