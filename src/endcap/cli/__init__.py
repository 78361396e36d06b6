"""Commands: they parse, call and print."""

from endcap.cli.app import main

__all__ = ["main"]
