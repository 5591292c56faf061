"""Errors whose message is meant for the user: the command line prints them without a traceback."""

from collections.abc import Iterator


class TrustrecError(Exception):
    """Base of every error that trustrec raises on purpose."""

    exit_code = 1


class ConfigError(TrustrecError, ValueError):
    """A config file or a parameter is wrong."""

    exit_code = 2


class InputError(TrustrecError, ValueError):
    """The data cannot be used as it is."""


class TrainingError(TrustrecError, RuntimeError):
    """Training cannot produce a usable model."""


class GateError(TrustrecError):
    """A run finished and was recorded, but the gate kept it from being published."""

    exit_code = 3


class WarehouseError(TrustrecError):
    """The warehouse cannot do what was asked. What it had published is unchanged."""


class Interrupted(TrustrecError):
    """Ctrl-C ended a command."""

    exit_code = 130


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error, then the one that was being handled when it was raised, and so on."""
    while error is not None:
        yield error
        error = error.__context__


def is_interrupt(error: BaseException) -> bool:
    """Cleaning up after Ctrl-C can raise errors of its own."""
    return any(isinstance(each, KeyboardInterrupt) for each in chain(error))
