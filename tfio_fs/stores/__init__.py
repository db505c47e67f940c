"""The built-in filesystems, one store each."""
