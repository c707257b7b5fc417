"""Thumbnails for Jupyter and its kin."""

import base64
import io
from html import escape

from PIL import Image

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.core.wording import counted, printable
from handful.images.decoder import decode
from handful.predictions import Predictions
from handful.render.text import doubt_notice, tally

THUMBNAIL_SIZE = 96
MAX_THUMBNAILS = 60
MAX_LISTED_ERRORS = 10


def gallery(result: Predictions) -> str:
    """The targets grouped by label, the least sure first. A large result shows only those."""
    settings = Settings.from_environment()
    groups: dict[object, list[int]] = {label: [] for label in result.classes}
    sureness = 1 - result.unknown if result.has_one_class and result.unknown is not None else result.confidence
    for row in sureness.argsort(kind="stable"):
        if result.labels[row] is not None:
            groups[result.labels[row]].append(row)
    groups = {label: rows for label, rows in groups.items() if rows}
    each = max(1, MAX_THUMBNAILS // max(1, len(groups)))

    parts = [f"<p>{_text(tally(result))}</p>"]
    if result.doubtful_support:
        parts.append(f"<p><b>Check the {_text(doubt_notice(result))}</b></p>")
    if any(source.content is None for source in result.sources):
        parts.append("<p>Targets that were given as features have no thumbnails.</p>")
    for label, rows in groups.items():
        shown = f", showing the {each} least sure" if len(rows) > each else ""
        figures = "".join(_figure(result, row, settings) for row in rows[:each])
        parts.append(f"<p><b>{_text(label)}</b> ({counted(len(rows), 'target')}{shown})</p>")
        parts.append(f'<div style="display:flex;flex-wrap:wrap;gap:8px">{figures}</div>')
    parts += [f"<p>Skipped: {_text(error)}</p>" for error in list(result.errors.values())[:MAX_LISTED_ERRORS]]
    # The classes keep MathJax from reading a name with two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _figure(result: Predictions, row: int, settings: Settings) -> str:
    prediction = result[row]
    name = _text(prediction.name)
    unknown = "" if prediction.unknown is None else f"<br>{prediction.unknown:.0%} unknown"
    nearest = f"<br>like {_text(prediction.nearest[0])}" if prediction.nearest else ""
    title = f"{name}&#10;Nearest examples: {_text(', '.join(prediction.nearest))}" if nearest else name
    return (
        f'<figure title="{title}" style="margin:0;width:{THUMBNAIL_SIZE}px;font-size:11px;overflow-wrap:anywhere">'
        f"{_thumbnail(result, row, settings)}"
        f"<figcaption>{name}<br>{prediction.confidence:.0%} sure{unknown}{nearest}</figcaption></figure>"
    )


def _thumbnail(result: Predictions, row: int, settings: Settings) -> str:
    if not result.sources or result.sources[row].content is None:
        return ""
    try:
        pixels = decode(result.sources[row], THUMBNAIL_SIZE, settings)
    except TaskError:  # The file may have been moved since.
        return ""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'


def _text(value: object) -> str:
    return escape(printable(value))
