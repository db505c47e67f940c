"""The rows of each suite: (title, workload, data set, where, our clients, the peers)."""

S3_PEERS = [
    "s3fs",
    "s3fs blockcache",
    "filecache",
    "smart_open",
    "boto3",
    "pyarrow",
    "obstore",
    "CRT",
]
_THREAD_SAFE = [peer for peer in S3_PEERS if peer != "filecache"]


def _headline(title, workload, dataset, ours="functions", peers=S3_PEERS, where=25):
    return title, workload, dataset, where, [ours], peers


HEADLINE = [
    _headline("Stream 256 MiB in 256 KiB reads", "stream", "blob-256"),
    _headline("read_bytes of 256 MiB", "read_large", "blob-256"),
    _headline("Write 256 MiB in 1 MiB writes", "write", "blob-256"),
    _headline("1,500 reads of 16 KiB in 2 GiB, 90% in six regions", "hot_regions", "blob-2048"),
    _headline("Shuffled pass over a 64 MiB zip", "shuffled_zip", "archive-1000"),
    _headline("40 cold 4 KiB reads in 2 GiB", "cold_reads", "blob-2048"),
    _headline("read_ranges, 400 ranges in 256 MiB", "ranges", "blob-256"),
    _headline("60 files of 16 KiB, one by one", "one_by_one", "folders-2000"),
    _headline("read_many, 2,000 files of 16 KiB", "read_many", "folders-2000", peers=_THREAD_SAFE),
    _headline("glob over 20 folders of 100 keys", "glob", "folders-2000", peers=["s3fs"]),
    _headline(
        "The same, against a filtered listing", "glob", "folders-2000", peers=["pyarrow", "obstore"]
    ),
    _headline("Parquet, 4 of 32 columns", "parquet", "parquet-32", "adapter", ["s3fs", "pyarrow"]),
    _headline(
        "The same, as a file object", "parquet_file", "parquet-32", peers=["s3fs", "pyarrow"]
    ),
    _headline("100,000 cached 4 KiB reads", "warm_reads", "blob-32", peers=["s3fs blockcache"]),
    _headline(
        "Stream 256 MiB, no added latency", "stream", "blob-256", peers=["smart_open"], where=0
    ),
]

DISK = [
    (
        "First pass over 256 MiB",
        "stream",
        "blob-256",
        25,
        ["disk tier", "functions"],
        ["filecache"],
    ),
    ("Second pass, in a new process", "stream_again", "blob-256", 25, ["disk tier"], ["filecache"]),
    ("Second pass, no added latency", "stream_again", "blob-256", 0, ["disk tier"], ["filecache"]),
]

COMMAND = [
    (f"cp {way}, {what}", f"{way}load", dataset, 25, ["command"], ["aws"])
    for what, dataset in (("one 256 MiB file", "blob-256"), ("2,000 files", "folders-2000"))
    for way in ("down", "up")
]

_FILES = ["files", "gfile", "adapter"]
_READS = ["functions", *_FILES]
_PATHS = ["functions", "gfile", "adapter"]
_STREAMERS = ["CRT", "s3fs", "smart_open"]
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
_FAR = [
    ("stream", "blob-256"),
    ("backwards", "blob-256"),
    ("walk", "deep-200"),
    ("write", "blob-256"),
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
        places = {"local": ["builtins", "fsspec"], "memory": ["fsspec"], 25: peers}
        for where, rivals in places.items():
            for dataset in names:
                yield workload, dataset, where, ours, rivals
        for dataset in (dataset for far, dataset in _FAR if far == workload):
            yield workload, dataset, 100, ours, peers
    for workload, names in _COMMANDS:
        for dataset in names:
            yield workload, dataset, 25, ["command"], ["aws"]
            yield workload, dataset, "local", ["command"], []


def _title(workload, dataset, where, ours, peers):
    return f"{workload}, {dataset}, {where if isinstance(where, str) else f's3 at {where} ms'}"


MATRIX = [(_title(*row), *row) for row in _matrix()]
SUITES = {"headline": HEADLINE, "disk": DISK, "command": COMMAND, "matrix": MATRIX}
