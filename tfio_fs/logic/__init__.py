"""Pure logic: nothing here does I/O."""
