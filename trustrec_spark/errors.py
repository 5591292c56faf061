"""Errors whose message is meant for the user: the command line prints them without a traceback."""


class TrustrecError(Exception):
    """Base of every error that trustrec raises on purpose."""


class ConfigError(TrustrecError, ValueError):
    """A config file or a parameter is wrong."""


class InputError(TrustrecError, ValueError):
    """The data cannot be used as it is."""


class TrainingError(TrustrecError, RuntimeError):
    """Training cannot produce a usable model."""
