"""Threads, forks, retries and the end of the process."""
