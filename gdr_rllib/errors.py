"""Errors whose message is meant for the user, and which the command line prints without a traceback."""


class GdrError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(GdrError, ValueError):
    """A file, argument or observation that cannot be used."""


class DamagedFileError(InputError):
    """A stored file that is cut short or altered."""


class TrainingError(GdrError, RuntimeError):
    """Training cannot go on."""


class GdrWarning(UserWarning):
    """Something that is allowed, but probably not what the user meant."""
