"""Support for the conformance suite, and for testing with tfio_fs."""
