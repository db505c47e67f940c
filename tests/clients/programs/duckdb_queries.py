"""DuckDB writes a partitioned table and a CSV file, and queries them by pattern."""

import sys

import duckdb
import fsspec

top = sys.argv[1]
db = duckdb.connect(
    config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
)
db.register_filesystem(fsspec.filesystem("s3"))
db.sql("create table t as select range as n, range % 3 as part from range(3000)")
db.sql(f"copy t to '{top}/t' (format parquet, partition_by (part), overwrite_or_ignore)")
db.sql(f"copy t to '{top}/t.csv'")
for source in (f"read_parquet('{top}/t/**/*.parquet', hive_partitioning=true)", f"'{top}/t.csv'"):
    assert db.sql(f"select count(*), min(n) from {source} where part = 1").fetchall() == [(1000, 1)]
