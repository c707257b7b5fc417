"""Label Studio's tasks. An annotation is a person's, and a prediction is a model's."""

import re
from typing import Any
from urllib.parse import unquote

from handful.core.errors import TaskError
from handful.inputs.columns import IMAGE_COLUMNS, usual_column
from handful.inputs.layouts.annotated import refusal

# A file in local storage, or an upload, whose name gets a random start.
URL = re.compile(r"(?:https?://[^/]+)?/data/(?:local-files/?\?d=|upload/(?:\d+/)?(?:[0-9a-f]{8}-)?)(.+)")
SHAPES = ("rectangle", "polygon", "brush", "ellipse", "keypoint")


def path_in(url: str) -> str | None:
    return unquote(match[1]) if (match := URL.fullmatch(url)) else None


def values(task: dict[str, Any], where: str) -> dict[str, Any]:
    data = task["data"]
    try:
        live = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
        # An export gives a prediction by its number unless it is asked for the whole.
        predictions = [each for each in task.get("predictions") or [] if isinstance(each, dict)]
        results = [result for each in live or predictions[-1:] for result in each.get("result") or []]
        labels = [label for result in results for label in result.get("value", {}).get("choices", [])]
        labels += [path[-1] for result in results for path in result.get("value", {}).get("taxonomy", [])]
        if not labels and any(result.get("type", "").startswith(SHAPES) for result in results):
            raise refusal(where, "Label Studio's boxes or outlines")
    except (LookupError, TypeError, AttributeError) as error:
        raise TaskError(f"{where} is not a task as Label Studio writes it: export it again, as JSON") from error
    urls = (value for value in data.values() if isinstance(value, str) and path_in(value))
    image = next(urls, None) or data.get(usual_column(data, IMAGE_COLUMNS))
    # The check is about our own answer. Another model's prediction, or none, is not a correction of it.
    is_checked = live or (predictions and str(predictions[-1].get("model_version")).startswith("handful "))
    cells = {
        "name": data.get("name"),
        "check": data.get("check") if is_checked else None,
        "source": "person" if live else "model",
    }
    return cells | {"image": image, "label": labels}
