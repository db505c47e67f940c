"""Reading and writing one file, written once for every scheme."""
