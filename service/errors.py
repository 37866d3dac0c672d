"""The error that users see."""


class LockstepError(Exception):
    """Names the cause and, where there is one, the fix. Shown without a traceback."""
