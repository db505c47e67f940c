"""What the drivers for Google Cloud Storage and Azure share."""

from __future__ import annotations

from tfio_fs.filesystem import NO_OPTIONS, FileStat, Options, Progress
from tfio_fs.objectstore import ObjectStore

#: The most that one request uploads. The backends' own clients send about as much.
PART = 64 << 20


class CloudStore(ObjectStore):
    """Its `copy_object` takes a file of any size, and honours `options.exclusive`."""

    buckets = True

    def _copies_with(self, options: Options) -> bool:
        """Whether `copy_object` can honour these."""
        return True

    def copy(
        self,
        source: str,
        target: str,
        stat: FileStat,
        exclusive: bool,
        progress: Progress,
        options: Options = NO_OPTIONS,
    ) -> None:
        if not self._copies_with(options):
            return super().copy(source, target, stat, exclusive, progress, options)
        old, new = self._key(source), self._key(target)
        options = options._replace(exclusive=exclusive)
        self._calls.retry(
            new, lambda: self.copy_object(old, new, stat, options), repeatable=not exclusive
        )
        progress(stat.size)
