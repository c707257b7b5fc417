"""handful over HTTP: `bentoml serve handful_serving:Handful`, and the page of `handful label`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handful_serving.service import Handful

__all__ = ["Handful"]


def __getattr__(name: str) -> Any:
    """The service loads BentoML, which takes seconds and which `handful label` does without."""
    if name != "Handful":
        raise AttributeError(f"module 'handful_serving' has no attribute {name!r}")
    from handful_serving.service import Handful

    return Handful
