"""Support for the conformance suite, and for testing with tfio_fs. Imports without pytest."""

from tfio_fs.testing.hooks import register_hooks

__all__ = ["register_hooks"]
