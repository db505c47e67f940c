"""Writing one file, written once for every scheme."""
