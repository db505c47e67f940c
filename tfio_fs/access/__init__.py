"""How the core reaches a filesystem: retried calls, paths, and the checks behind status codes."""
