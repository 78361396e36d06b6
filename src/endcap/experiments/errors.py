"""The error that a result is not ready."""

from endcap.errors import DataError


class TooEarlyError(DataError):
    """There is nothing to compare yet: no people, one variant, or no conversions."""
