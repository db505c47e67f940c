"""Blocks in memory, blocks on disk, and expiring metadata."""
