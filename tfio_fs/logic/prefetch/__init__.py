"""What to fetch before it is asked for.

Each policy is a small class with no I/O. It is told what has been read, and answers with what to
fetch. None is thread-safe; where one is shared, a lost update only costs a little speed.

- link.py measures the store and the reader, and sizes requests and windows from that.
- habits.py holds what outlasts a handle, above all whether guesses have been paying off.
- patterns.py follows the reads of one handle, and columns.py those of a Parquet file.
- sequence.py follows the files of a listing.
"""
