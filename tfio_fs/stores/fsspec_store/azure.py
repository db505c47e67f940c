"""Azure Blob Storage, with the account and the credentials of an adlfs filesystem.

adlfs's own calls cut a name at `#` or `?`, and decompress what they read. So this calls the Azure
SDK under it. It uses the blocking client, which needs no event loop at exit or in a forked child.

A directory's marker may be an empty blob of its very name, with `hdi_isfolder` in its metadata.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import IO, Any, NamedTuple, TypeVar

import requests.adapters
from azure.core import MatchConditions
from azure.storage.blob import BlobPrefix, BlobServiceClient, ContentSettings, StandardBlobTier
from fsspec.asyn import sync

from tfio_fs import errors
from tfio_fs.filesystem import NO_OPTIONS, FileStat, Options
from tfio_fs.logic import uri
from tfio_fs.logic.attributes import TOKEN
from tfio_fs.logic.parts import Limits
from tfio_fs.objectstore import Download, Page
from tfio_fs.runtime.pool import aside, context, sleep
from tfio_fs.stores.fsspec_store.backend import Backend
from tfio_fs.stores.fsspec_store.cloud import PART, CloudStore
from tfio_fs.stores.fsspec_store.failures import as_status

T = TypeVar("T")

_TOKEN = TOKEN.replace("-", "_")
_CONTENT = ("cache_control", "content_disposition", "content_encoding", "content_language")
_MAX_NAME, _MOST_IDLE, _CONNECT_SECONDS = 1024, 64, 3.1
_BY_CODE: dict[str, type[errors.OpError]] = {
    "BlobAlreadyExists": errors.AlreadyExistsError,
    "TargetConditionNotMet": errors.AlreadyExistsError,
    # When one writer commits its blocks, those of the others are dropped.
    "InvalidBlockList": errors.AbortedError,
    # With a hierarchical namespace, while what was in it is still being deleted.
    "DirectoryIsNotEmpty": errors.UnavailableError,
}


class _Upload(NamedTuple):
    id: str
    options: Options


class _Awaited(NamedTuple):
    """An asynchronous credential, for the blocking client."""

    fs: Any

    def get_token(self, *scopes: str, **how: Any) -> Any:
        return sync(self.fs.loop, self.fs.credential.get_token, *scopes, **how)


def _connect(fs: Any) -> Any:
    credential = fs.service_client.credential
    if hasattr(credential, "get_token"):
        credential = fs.sync_credential or _Awaited(fs)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_MOST_IDLE))
    return BlobServiceClient(
        fs.service_client.url, credential, session=session, retry_total=0, max_single_get_size=PART
    )


def _call(request: Callable[..., T], *args: Any, **named: Any) -> T:
    """On another thread, since requests takes an alarm's TimeoutError for a socket's."""
    # requests also gives each piece of an upload only as long as connecting may take.
    sends = any(isinstance(arg, bytes) and arg for arg in args)
    connecting = context.patience if sends else min(context.patience, _CONNECT_SECONDS)
    timeouts = {"connection_timeout": connecting, "read_timeout": context.patience}
    task = aside(partial(request, *args, **named, **timeouts))
    task.join()
    try:
        with as_status():
            return task.result()
    except errors.OpError as error:
        if cls := _BY_CODE.get(getattr(task.error, "error_code", "")):
            raise cls(error.reason) from error.__cause__
        raise


def _describe(blob: Any, size: int) -> FileStat:
    metadata = {name.lower(): value or "" for name, value in (blob.metadata or {}).items()}
    if not size and "true" in (metadata.get("hdi_isfolder"), metadata.get("is_directory")):
        return FileStat(is_directory=True)
    if _TOKEN in metadata:
        metadata[TOKEN] = metadata.pop(_TOKEN)
    settings = blob.content_settings
    details = {name: settings[name] for name in _CONTENT if settings[name]}
    if blob.blob_tier and not blob.blob_tier_inferred:
        details["tier"] = blob.blob_tier
    stat = _written({"etag": blob.etag, "last_modified": blob.last_modified}, size)
    return stat._replace(content_type=settings.content_type, metadata=metadata, details=details)


def _written(reply: Mapping[str, Any], size: int) -> FileStat:
    version = '"{}"'.format(reply["etag"].strip('"'))  # a listing leaves the quotes out
    return FileStat(size, int(reply["last_modified"].timestamp()) * 10**9, False, version)


def _attributes(options: Options) -> dict[str, Any]:
    details, metadata = dict(options.details or {}), dict(options.metadata or {})
    if TOKEN in metadata:
        metadata[_TOKEN] = metadata.pop(TOKEN)
    if bad := [name for name in metadata if not name.isidentifier()]:
        raise errors.InvalidArgumentError(
            f"on Azure, a metadata name has letters, digits or _, and no digit first: not {bad}"
        )
    tier = details.pop("tier", None)
    return {
        "standard_blob_tier": tier and StandardBlobTier(tier),
        "content_settings": ContentSettings(options.content_type, **details),
        "metadata": metadata,
    }


def _conditions(options: Options) -> dict[str, Any]:
    if options.if_version:
        return {"etag": options.if_version, "match_condition": MatchConditions.IfNotModified}
    if options.unless_version:
        return {"etag": options.unless_version, "match_condition": MatchConditions.IfModified}
    return {"match_condition": MatchConditions.IfMissing} if options.exclusive else {}


class AzureStore(CloudStore):
    """A bucket is `container`, or `container@account.dfs.core.windows.net`. Thread-safe."""

    def __init__(self, backend: Backend) -> None:
        self._backends = {"": backend}
        self._clients: dict[str, tuple[Any, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return AzureStore, (self._backends[""],)

    def _service(self, key: str) -> Any:
        host, own = uri.split_bucket(key)[0].partition("@")[2], self._backends[""]
        if host not in self._backends:
            self._backends[host] = own if own.is_configured else own.another(f"abfs://_@{host}/")
        fs = self._backends[host].fs
        if self._clients.get(host, [None])[0] is not fs:  # as after a fork
            client = _connect(fs)
            if host and host.partition(".")[0] != client.account_name:
                reason = f"the URL names another account than {client.account_name!r}"
                raise errors.InvalidArgumentError(reason)
            self._clients[host] = fs, client
        return self._clients[host][1]

    def _blob(self, key: str) -> Any:
        bucket, name = uri.split_bucket(key)
        return self._service(key).get_blob_client(bucket.partition("@")[0], name)

    def check_name(self, path: str) -> None:
        name = uri.split_bucket(path)[1]
        if re.search(r"[\\\ud800-\udfff]|(^|/)\.\.?(/|$)", name) or len(name) > _MAX_NAME:
            raise errors.InvalidArgumentError(
                f"a blob's name has up to {_MAX_NAME} valid characters, and no \\, /./ or /../"
            )

    def store_id(self, path: str) -> str:
        return str(self._service(path).url.partition("?")[0])

    def user_id(self, path: str) -> str:
        return self._backends[""].identity()

    def real_path(self, path: str) -> str:
        return re.sub("^(/[^/@]*)@[^/]*", r"\1", path)

    # Reading

    def head_object(self, key: str, options: Options) -> FileStat:
        found = _call(self._blob(key).get_blob_properties)
        return _describe(found, found.size)

    def get_object(self, key: str, offset: int, n: int, options: Options) -> Download | None:
        download, how = self._blob(key).download_blob, _conditions(options)
        try:
            found = _call(download, offset, min(n, PART), decompress=False, **how)
        except errors.OpError as error:
            if error.http_status == 304:
                return None
            raise
        data, size = found.readall(), int(found.properties.content_range.rpartition("/")[2])
        stat = _describe(found.properties, size)
        return Download(stat, offset, offset + len(data), io.BytesIO(data))

    def list_objects(self, prefix: str, shallow: bool, token: str | None, limit: int) -> Page:
        bucket, within = uri.split_bucket(prefix)
        container = self._service(prefix).get_container_client(bucket.partition("@")[0])

        def fetch(**timeouts: float) -> tuple[list[Any], str | None]:
            method = container.walk_blobs if shallow else container.list_blobs
            pages = method(within, ["metadata"], results_per_page=limit, **timeouts).by_page(token)
            return list(next(pages)), pages.continuation_token

        found, token = _call(fetch)
        blobs = [blob for blob in found if not isinstance(blob, BlobPrefix)]
        for blob in blobs:
            (blob.metadata or {}).pop(_TOKEN, None)
        objects = [(f"{bucket}/{blob.name}", _describe(blob, blob.size)) for blob in blobs]
        prefixes = [f"{bucket}/{each.name}" for each in found if isinstance(each, BlobPrefix)]
        return Page(objects, prefixes, token or None)

    def list_buckets(self) -> list[str]:
        containers = self._service("").list_containers
        return _call(lambda **timeouts: [each.name for each in containers(**timeouts)])

    def has_keys(self, path: str) -> bool:
        """Without the slash, one listing shows a marker too, unless siblings fill its page."""
        key = path[1:]
        if not self._is_root(path) and self._can_exist(path):
            with errors.ignoring(PermissionError):  # rights may begin at the directory itself
                page = next(self._pages(key, True, 10))
                if (
                    f"{key}/" in page.prefixes
                    or dict(page.objects).get(key, FileStat()).is_directory
                ):
                    return True
                if page.token is None:
                    return False
        return super().has_keys(path)

    # Writing

    def put_object(self, key: str, data: IO[bytes], options: Options) -> FileStat:
        whole, how = data.read(), _attributes(options) | _conditions(options)
        reply = _call(self._blob(key).upload_blob, whole, overwrite=True, **how)
        return _written(reply, len(whole))

    def part_limits(self, key: str) -> Limits:
        return Limits(PART, 4000 << 20, 50_000)

    def create_upload(self, key: str, options: Options, copies: bool) -> _Upload:
        _attributes(options)  # so that a wrong name is refused before the parts are sent
        return _Upload(os.urandom(12).hex(), options)

    def upload_part(self, key: str, upload: _Upload, number: int, data: IO[bytes]) -> str:
        block = f"{upload.id}{number:08}"
        _call(self._blob(key).stage_block, block, data.read())
        return block

    def complete_upload(
        self, key: str, upload: _Upload, receipts: Sequence[Any], options: Options
    ) -> FileStat:
        how = _attributes(upload.options) | _conditions(options)
        return _written(_call(self._blob(key).commit_block_list, list(receipts), **how), 0)

    def abort_upload(self, key: str, upload: _Upload) -> None:
        """Azure has no such call. Blocks that were not committed are unseen, and go in a week."""

    def kept_details(self, key: str, stat: FileStat, preserve: bool) -> Mapping[str, str]:
        return {
            name: value
            for name, value in stat.details.items()
            if name in _CONTENT or (preserve and name == "tier")
        }

    def _copies_with(self, options: Options) -> bool:
        return options.content_type is None and options.metadata != {}

    def copy_object(self, source: str, target: str, stat: FileStat, options: Options) -> None:
        if self.store_id(source) != self.store_id(target):
            raise errors.UnimplementedError("one account may not read the other")
        blob, details = self._blob(target), self.kept_details(source, stat, bool(options.preserve))
        how = _attributes(options._replace(details=details)) | _conditions(options)
        del how["content_settings"]
        how |= {
            "source_etag": stat.version,
            "source_match_condition": MatchConditions.IfNotModified,
        }
        state = _call(blob.start_copy_from_url, self._blob(source).url, **how)["copy_status"]
        while state == "pending":
            sleep(0.2)
            state = self._calls.retry(target, partial(_call, blob.get_blob_properties)).copy.status
        if state != "success":
            raise errors.AbortedError(f"the copy has {state or 'been overwritten'}")

    def delete_object(self, key: str) -> None:
        """`d/` stands for either kind of marker. A hierarchical namespace has only the one."""
        marker, ignored = key.removesuffix("/"), []
        if marker != key:
            with errors.ignoring(FileNotFoundError):
                if self.head_object(marker, NO_OPTIONS).is_directory:
                    _call(self._blob(marker).delete_blob)
            ignored = [errors.InvalidArgumentError]
        with errors.ignoring(*ignored):
            _call(self._blob(key).delete_blob)
