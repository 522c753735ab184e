"""Every error that a user can meet. The command line catches the base class once."""


class RvwheelsError(Exception):
    """An expected failure: the message says what and where, the hint what to do next."""

    exit_code = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class FailedError(RvwheelsError):
    """A build, test, audit or upload failed."""

    exit_code = 1


class InputError(RvwheelsError):
    """A file or an argument is wrong."""

    exit_code = 2


class NotReadyError(RvwheelsError):
    """The machine or a service is not ready."""

    exit_code = 3
