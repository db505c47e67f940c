"""Operations on directories and on many files, written once for every scheme."""
