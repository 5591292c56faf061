"""Errors whose message is meant for the user: the command line prints them without a traceback."""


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
