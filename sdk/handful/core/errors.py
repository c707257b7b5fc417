"""The errors that handful raises. The same input raises the same class locally and over HTTP."""

from typing import ClassVar


class HandfulError(Exception):
    """The root of every error. `code` names the class on the wire and in batch output."""

    code: ClassVar[str] = "internal"


class TaskError(HandfulError):
    """The support, the targets or an option cannot make a task. Change the input."""

    code = "bad_task"


class ImageError(TaskError):
    """An image is missing or cannot be decoded."""

    code = "bad_image"


class LimitError(TaskError):
    """The input is past a stated limit. Send less, or raise the limit."""

    code = "too_large"


class UnknownClassifierError(TaskError):
    """The server has no classifier of that name, or no such version of it."""

    code = "unknown_classifier"


class ModelError(HandfulError):
    """A model cannot be loaded or run here: it is damaged or too new, or its trunk or device is missing."""

    code = "bad_model"


class UnknownModelError(ModelError):
    """No model has that name."""

    code = "unknown_model"


class OutputError(HandfulError):
    """A result cannot be written where it was asked for."""

    code = "bad_output"


class SettingsError(HandfulError):
    """A `HANDFUL_*` variable or a training config holds a value that cannot be used."""

    code = "bad_setting"


class ServerError(HandfulError):
    """The server cannot be reached, or it failed."""

    code = "server_error"


class AccessError(ServerError):
    """The server wants another API key."""

    code = "unauthorized"


class BusyError(ServerError):
    """The server's queue is full, or it is starting or stopping. Try again later."""

    code = "busy"


class StoreError(ServerError):
    """The server's store of classifiers cannot be read or written."""

    code = "store_failed"


class DeadlineError(ServerError):
    """The request ran past the server's deadline."""

    code = "deadline"
