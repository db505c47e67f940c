"""The rows of each suite: (title, workload, data set, where, our clients, the peers)."""

_CACHES = ["s3fs", "s3fs blockcache", "s3fs adaptive", "filecache"]
_BULK = ["s3fs", "smart_open", "boto3", "pyarrow", "obstore", "OpenDAL", "CRT"]
_STREAMS = [*_BULK, "s3fs adaptive"]
_TABLES = ["s3fs", "pyarrow", "Polars"]


def _row(title, workload, dataset, peers, ours="functions", where="link"):
    return title, workload, dataset, where, [ours], peers


HEADLINE = [
    _row("Stream 256 MiB in 256 KiB reads", "stream", "blob-256", _STREAMS),
    _row("read_bytes of 256 MiB", "read_large", "blob-256", _BULK),
    _row("Write 256 MiB in 1 MiB writes", "write", "blob-256", _BULK),
    _row("read_many, 2,000 files of 16 KiB", "read_many", "folders-2000", _BULK),
    _row("The same, with stragglers", "read_many", "folders-2000", _BULK, where="tail"),
    _row(
        "2,000 reads gathered in asyncio",
        "gathered",
        "folders-2000",
        ["s3fs", "obstore", "OpenDAL"],
    ),
    _row("read_ranges, 400 ranges in 256 MiB", "ranges", "blob-256", _BULK),
    _row("The same ranges, with stragglers", "ranges", "blob-256", _BULK, where="tail"),
    _row(
        "Parquet, 4 of 32 columns", "parquet", "table-16", [*_TABLES, "fsspec.parquet"], "adapter"
    ),
    _row("A folder of 40 Parquet files", "parquet_folder", "tables-40", _TABLES, "adapter"),
    _row("That folder, immutable", "parquet_folder", "tables-40", _TABLES, "adapter+immutable"),
    _row("24 tar shards of 12 MiB", "tar_shards", "tars-24", ["s3fs", "pyarrow", "OpenDAL"]),
    _row(
        "Those shards, immutable",
        "tar_shards",
        "tars-24",
        ["s3fs", "pyarrow", "OpenDAL"],
        "functions+immutable",
    ),
    _row(
        "glob and read 300 files, immutable",
        "listed_files",
        "folders-300",
        ["s3fs", "obstore", "OpenDAL"],
        "functions+immutable",
    ),
    _row(
        "A second epoch from the disk cache, immutable",
        "epoch_again",
        "folders-300",
        ["simplecache", "filecache"],
        "functions+immutable+disk",
    ),
    _row(
        "40 random rows of a 1 GiB HDF5 file",
        "hdf5_rows",
        "hdf5-1024",
        [*_CACHES, "s3fs small blocks"],
    ),
    _row("1,500 reads in 2 GiB, 90% in six regions", "hot_regions", "blob-2048", _CACHES),
    _row("Shuffled pass over a 64 MiB zip", "shuffled_zip", "archive-1000", _CACHES),
    _row("40 cold 4 KiB reads in 2 GiB", "cold_reads", "blob-2048", _BULK),
    _row("glob over 20 folders of 100 keys", "glob", "folders-2000", ["s3fs"]),
]

OTHERS = [
    _row("60 files of 16 KiB, one by one", "one_by_one", "folders-2000", _BULK),
    _row("glob, against a filtered listing", "glob", "folders-2000", ["pyarrow", "obstore"]),
    _row("Parquet as a file object", "parquet_file", "table-16", ["s3fs", "pyarrow"]),
    _row("24 shards in 256 KiB reads", "shards_in_turn", "tars-24", ["obstore", "OpenDAL"]),
    _row("The same, immutable", "shards_in_turn", "tars-24", ["OpenDAL"], "functions+immutable"),
    _row("100,000 cached 4 KiB reads", "warm_reads", "blob-32", ["s3fs blockcache"]),
    _row("Stream with no added latency", "stream", "blob-256", _STREAMS, where="direct"),
    _row("First pass into the disk cache", "stream", "blob-256", ["filecache"], "functions+disk"),
    _row("Second pass from it", "stream_again", "blob-256", ["filecache"], "functions+disk"),
]

COMMAND = [
    _row(title, workload, dataset, ["aws", "s5cmd"], "command")
    for title, workload, dataset in [
        ("First sync of 2,000 small files, up", "sync_up", "folders-2000"),
        ("The same, down", "sync_down", "folders-2000"),
        ("Unchanged sync, up", "sync_up_again", "folders-2000"),
        ("Unchanged sync, down", "sync_down_again", "folders-2000"),
        ("cp of 256 MiB, up", "upload", "blob-256"),
        ("cp of 256 MiB, down", "download", "blob-256"),
    ]
]

_FILES = ["files", "gfile", "adapter"]
_READS = ["functions", *_FILES]
_PATHS = ["functions", "gfile", "adapter"]
_STREAMERS = ["OpenDAL", "CRT", "s3fs", "smart_open"]
_SEEKERS = ["filecache", "s3fs blockcache", "pyarrow"]
_MANAGERS = ["s3fs", "pyarrow", "obstore"]
_TREES = ("folders-200", "folders-20000")

# Workload, its small and large data sets, our interfaces, and the peers that do best on S3.
_SHAPES = [
    ("stream", ("blob-4", "blob-2560"), _FILES, _STREAMERS),
    ("read_large", ("blob-4", "blob-2560"), _READS, ["CRT", "boto3", "s3fs"]),
    ("write", ("blob-4", "blob-2560"), _FILES, ["obstore", "CRT", "pyarrow"]),
    ("write_bytes", ("blob-4", "blob-1024"), _PATHS, ["obstore", "s3fs"]),
    ("lines", ("text-1", "text-200"), _FILES, ["s3fs", "smart_open", "filecache"]),
    ("tiny_reads", ("blob-4", "blob-200"), _FILES, ["s3fs", "smart_open", "filecache"]),
    ("tiny_writes", ("blob-4", "blob-200"), _FILES, ["s3fs", "pyarrow", "obstore"]),
    ("cold_reads", ("blob-4", "blob-2560"), _READS, _SEEKERS),
    ("backwards", ("blob-4", "blob-1024"), _READS, _SEEKERS),
    ("strided", ("blob-32", "blob-2560"), _READS, _SEEKERS),
    ("ranges", ("blob-4", "blob-2560"), ["functions", "adapter"], _MANAGERS),
    ("eight_streams", ("shards-4", "shards-256"), _FILES, ["CRT", "obstore", "s3fs"]),
    ("sixteen_threads", ("blob-32", "blob-1024"), ["functions"], _SEEKERS),
    ("over_budget", ("blob-280",), _READS, _SEEKERS),
    ("scan_and_hot_set", ("blob-32", "blob-1024"), _READS, _SEEKERS),
    ("one_by_one", ("folders-200",), _READS, ["CRT", "obstore"]),
    ("read_many", _TREES, ["functions", "adapter"], ["obstore", "s3fs"]),
    ("listdir", ("flat-500", "flat-50000"), _PATHS, _MANAGERS),
    ("walk", ("deep-20", "deep-200", *_TREES), _PATHS, _MANAGERS),
    ("glob", _TREES, _PATHS, _MANAGERS),
    ("glob_flat", ("flat-500", "flat-50000"), _PATHS, _MANAGERS),
    ("glob_recursive", ("deep-200", *_TREES), _PATHS, _MANAGERS),
    *[
        (name, ("folders-200",), _PATHS, _MANAGERS)
        for name in [
            "stat",
            "exists",
            "exists_not",
            "small_writes",
            "copy",
            "rename",
            "remove",
            "makedirs",
        ]
    ],
    ("copy_large", ("blob-4", "blob-1024"), _PATHS, _MANAGERS),
    ("copytree", ("folders-200", "folders-2000"), ["functions", "adapter"], ["s3fs"]),
    ("rmtree", ("folders-200", "folders-2000"), _PATHS, _MANAGERS),
]
_COMMANDS = [
    ("read_large", ("blob-4", "blob-1024")),
    ("listdir", ("flat-500", "flat-50000")),
    ("walk", _TREES),
    ("copytree", ("folders-200",)),
    ("rmtree", ("folders-200",)),
]


def _matrix():
    for workload, names, ours, peers in _SHAPES:
        places = {"local": ["builtins", "fsspec"], "memory": ["fsspec"], "link": peers}
        for where, rivals in places.items():
            for dataset in names:
                yield workload, dataset, where, ours, rivals
    for workload, names in _COMMANDS:
        for dataset in names:
            yield workload, dataset, "link", ["command"], ["aws"]
            yield workload, dataset, "local", ["command"], []


def _title(workload, dataset, where, ours, peers):
    return f"{workload}, {dataset}, {where}"


MATRIX = [(_title(*row), *row) for row in _matrix()]
SUITES = {"headline": HEADLINE, "others": OTHERS, "command": COMMAND, "matrix": MATRIX}
