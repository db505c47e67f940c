"""What the adapter has of s3fs, beyond what every fsspec filesystem has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from tfio_fs import errors
from tfio_fs.adapter import options
from tfio_fs.adapter.bulk import Bulk
from tfio_fs.adapter.queries import Info, given, refuse_unknown
from tfio_fs.env import Env
from tfio_fs.filesystem import DIRECTORY, FileStat, Inferred
from tfio_fs.logic import uri as uris
from tfio_fs.stores.s3 import S3FileSystem

_VERSION = "?versionId="
_NO_TYPE = Inferred("binary/octet-stream")
#: What a copy takes from its source, under MetadataDirective="COPY".
_COPIED = (
    *("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType"),
    *("Expires", "Metadata"),
)
#: boto3's names for keywords of the Env's.
_RENAMED = {
    "ContentType": "content_type",
    "IfMatch": "if_version",
    "Metadata": "metadata",
    "VersionId": "version_id",
}


class S3(Bulk):
    def _configure(self, storage_options: Mapping[str, Any]) -> None:
        self._arguments = options.s3_arguments(storage_options)
        self.version_aware = bool(options.switch(storage_options, "version_aware"))
        self.default_block_size = options.block_size(storage_options)
        self._derive_from(self._registered())

    def _registered(self) -> S3FileSystem:
        if not isinstance(found := self._env.get_filesystem(self._scheme), S3FileSystem):
            raise errors.FailedPreconditionError(
                f"{self._scheme}:// is no longer S3; call as_fsspec or register_with_fsspec again"
            )
        return found

    def _derive_from(self, registered: S3FileSystem) -> None:
        """Keep the Env's filesystem, and the same with the storage_options on top."""
        self._variant = registered, registered.with_arguments(**self._arguments)

    @property
    def _store(self) -> S3FileSystem:
        if (registered := self._registered()) is not self._variant[0]:
            self._derive_from(registered)
        return self._variant[1]

    @property
    def env(self) -> Env:
        if not self._arguments or (store := self._store) is self._variant[0]:
            return self._env
        return self._env.with_scheme(self._scheme, store)

    def _take(self, keywords: Mapping[str, Any], *honoured: str) -> tuple[Self, dict[str, Any]]:
        """What the Env has no keyword for goes into the options of another adapter."""
        if not keywords:
            return self, {}
        rest = given(keywords)
        if acl := rest.pop("acl", None):
            rest["ACL"] = acl
        if "content_type" in honoured:
            if (directive := rest.pop("MetadataDirective", None)) == "REPLACE":
                rest = {"Metadata": {}, "ContentType": _NO_TYPE} | rest
            elif directive == "COPY":  # as on S3, the source's win
                rest = {name: value for name, value in rest.items() if name not in _COPIED}
            elif directive is not None:
                raise errors.InvalidArgumentError("MetadataDirective is 'COPY' or 'REPLACE'")
            if "exclusive" in honoured and rest.get("IfNoneMatch") == "*":
                rest["exclusive"] = rest.pop("IfNoneMatch")
        if not rest.get("preserve_etag", True):
            del rest["preserve_etag"]
        rest = {_RENAMED[k] if _RENAMED.get(k) in honoured else k: v for k, v in rest.items()}
        added = {k: rest.pop(k) for k in (*options.UPLOAD, *options.ANY_REQUEST) if k in rest}
        if "content_type" not in honoured:  # how to store says nothing of how to read
            kept = (*options.CUSTOMER_KEY, *options.ANY_REQUEST)
            added = {name: value for name, value in added.items() if name in kept}
        changes = given({"requester_pays": rest.pop("requester_pays", None)})
        _, taken = super()._take(rest, *honoured)
        if added:
            old = self.storage_options.get("s3_additional_kwargs") or {}
            changes["s3_additional_kwargs"] = {**old, **added}
        if not changes:
            return self, taken
        other = type(self)(**self.storage_options | changes, skip_instance_cache=True)
        other._intrans, other._transaction = self._intrans, self._transaction
        return other, taken

    # Names

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, Any]:
        return {"version_aware": True} if _VERSION in path else {}

    def _address(self, path: Any, version_id: str | None = None) -> tuple[str, str | None]:
        name, _, named = self._strip_protocol(path).partition(_VERSION)
        if named and version_id not in (None, named):
            raise errors.InvalidArgumentError(f"{path!r} names another version than {version_id!r}")
        return self._uri(name), named or version_id

    def _exact_uri(self, path: Any) -> str:
        if _VERSION in (uri := super()._exact_uri(path)):
            raise errors.convert(
                errors.InvalidArgumentError("a version is read-only"), "change", uri
            )
        return uri

    def split_path(self, path: Any) -> tuple[str, str, str | None]:
        """The bucket, the key and the version."""
        uri, version_id = self._address(path)
        return *uris.split_bucket(uris.split(uri)[1]), version_id

    # Results

    def _describe(self, name: str, stat: FileStat) -> Info:
        info = super()._describe(name, stat) | {"Key": name, "Size": stat.size}
        if stat.is_directory:
            return info | {"StorageClass": "DIRECTORY" if "/" in name else "BUCKET"}
        return info | {
            "LastModified": datetime.fromtimestamp(stat.mtime_ns / 1e9, UTC),
            "StorageClass": stat.details.get("x-amz-storage-class", "STANDARD"),
            "VersionId": stat.version_id,
            "ContentType": stat.content_type,
        }

    def _labelled(self, file: Any, name: str, block_size: int) -> Any:
        super()._labelled(file, name, block_size)
        file.bucket, file.key, _ = self.split_path(name)
        if not hasattr(file, "version_id"):  # a writer learns its own
            file.version_id = getattr(file, "details", {}).get("VersionId")
        for method in ("getxattr", "metadata", "setxattr", "url"):
            setattr(file, method, partial(getattr(self, method), name))
        return file

    def _open_to_read(self, path: Any, mode: str, version_id: Any = None, **how: Any) -> Any:
        if self.version_aware and not self._address(path, version_id)[1]:
            version_id = self._stat(path).version_id  # so that it outlasts an overwrite
        return super()._open_to_read(path, mode, version_id, **how)

    def pipe_file(self, path: Any, value: Any = None, mode: str = "overwrite", **kw: Any) -> Any:
        data = kw.pop("data", value)  # s3fs's name for it
        stat = self._pipe(path, data, mode, **kw)
        return stat and given({"ETag": stat.version, "VersionId": stat.version_id})

    def checksum(self, path: Any, refresh: bool = False) -> int:
        tag = self.info(path, refresh=refresh).get("ETag")
        return int(tag.strip('"').partition("-")[0], 16) if tag else int(super().checksum(path))

    def url(
        self, path: Any, expires: float = 3600, client_method: str = "get_object", **params: Any
    ) -> str:
        bucket, key, version_id = self.split_path(path)
        with errors.reporting("sign", self._uri(path)):
            if client_method not in ("get_object", "put_object") or expires < 1:
                reason = "client_method is 'get_object' or 'put_object', and expires at least 1"
                raise errors.InvalidArgumentError(reason)
            params |= given({"VersionId": version_id})
            method = client_method.removesuffix("_object").upper()
            return self._store.sign_url(f"{bucket}/{key}", int(expires), method, **params)

    def sign(self, path: Any, expiration: float = 100, **kwargs: Any) -> str:
        return self.url(path, expiration, **kwargs)

    # Metadata, tags and rights

    def metadata(self, path: Any, refresh: bool = False, **kwargs: Any) -> dict[str, str]:
        fs, keywords = self._take(kwargs | {"refresh": refresh}, "version_id")
        found = fs._stat(path, **keywords).metadata
        return {name.replace("_", "-"): value for name, value in found.items()}

    def getxattr(self, path: Any, attr_name: str, **kwargs: Any) -> str | None:
        return self.metadata(path, **kwargs).get(attr_name.replace("_", "-"))

    def setxattr(self, path: Any, copy_kwargs: Any = None, **values: str | None) -> None:
        """A value of None removes the name."""
        fs, how = self._take(copy_kwargs or {}, "content_type")
        changes = {name.replace("_", "-").lower(): value for name, value in values.items()}
        uri, metadata = self._exact_uri(path), given(fs.metadata(path) | changes)
        fs.env.copy(uri, uri, metadata=metadata, **how)

    def call_s3(self, method: str, *defaults: Mapping[str, Any], **params: Any) -> dict[str, Any]:
        """Any method of boto3's client."""
        params = {name: value for each in (*defaults, params) for name, value in each.items()}
        place = "/".join(params[name] for name in ("Bucket", "Key") if name in params)
        with errors.reporting(method, self._uri(place)):
            return self._store.call(method, **params)

    def _call_on(self, path: Any, method: str, **params: Any) -> dict[str, Any]:
        names = zip(("Bucket", "Key", "VersionId"), self.split_path(path), strict=True)
        return self.call_s3(method, {name: value for name, value in names if value}, **params)

    def get_tags(self, path: Any) -> dict[str, str]:
        tags = self._call_on(path, "get_object_tagging")["TagSet"]
        return {tag["Key"]: tag["Value"] for tag in tags}

    def put_tags(self, path: Any, tags: Mapping[str, str], mode: str = "o") -> None:
        if mode not in ("o", "m"):
            raise errors.InvalidArgumentError("mode is 'o' to overwrite or 'm' to merge")
        tags = {**(self.get_tags(path) if mode == "m" else {}), **tags}
        listed = [{"Key": name, "Value": value} for name, value in tags.items()]
        self._call_on(path, "put_object_tagging", Tagging={"TagSet": listed})

    def chmod(self, path: Any, acl: str, recursive: bool = False, **params: Any) -> None:
        is_bucket = not self.split_path(path)[1]
        names = [] if is_bucket else [path]
        if recursive:
            names = self.find(path)
        self._map(lambda name: self._call_on(name, "put_object_acl", ACL=acl, **params), names)
        if is_bucket:
            self._call_on(path, "put_bucket_acl", ACL=acl, **params)

    # Old versions

    def _version_pages(self, bucket: str, prefix: str, **params: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = self.call_s3("list_object_versions", Bucket=bucket, Prefix=prefix, **params)
            yield page
            if not page.get("IsTruncated"):
                return
            for name in ("KeyMarker", "VersionIdMarker"):
                params[name] = page.get(f"Next{name}", "")

    def object_version_info(self, path: Any) -> list[dict[str, Any]]:
        """Newest first, of this key alone."""
        bucket, key, _ = self.split_path(path)
        pages = self._version_pages(bucket, key, Delimiter="/")
        return [each for page in pages for each in page.get("Versions", ()) if each["Key"] == key]

    def _versions(self, path: Any, prefix: str = "", **params: Any) -> list[Info]:
        """Every version that is below a directory, or else of a file, as `key?versionId=...`."""
        bucket, key, _ = self.split_path(path)
        items, folders = [], []
        for page in self._version_pages(bucket, f"{key}/{prefix}".removeprefix("/"), **params):
            items += [each for each in page.get("Versions", ()) if not each["Key"].endswith("/")]
            folders += [each["Prefix"][:-1] for each in page.get("CommonPrefixes", ())]
        if key and not (items or folders or prefix):
            items = self.object_version_info(path)
        found = [self._describe(f"{bucket}/{each}", DIRECTORY) for each in folders]
        for item in items:
            name = f"{bucket}/{item['Key']}"
            mtime_ns = int(item["LastModified"].timestamp()) * 10**9
            named = name + _VERSION + item["VersionId"] if item["VersionId"] != "null" else name
            stat = FileStat(item["Size"], mtime_ns, False, item["ETag"])
            found.append(self._describe(named, stat) | item | {"Key": name})
        return sorted(found, key=lambda info: info["name"])

    def ls(
        self,
        path: Any,
        detail: bool = False,
        refresh: bool = False,
        versions: bool = False,
        **kwargs: Any,
    ) -> list[Any]:
        if not versions:
            listed = super().ls(path, detail, refresh, **kwargs)
            if detail and self.version_aware and self.split_path(path)[0]:
                newest = [
                    each for each in self._versions(path, Delimiter="/") if each.get("IsLatest")
                ]
                ids = {(each["Key"], each["ETag"]): each["VersionId"] for each in newest}
                for info in listed:
                    if found_id := ids.get((info["Key"], info.get("ETag"))):
                        info["VersionId"] = found_id
            return listed
        refuse_unknown(kwargs)
        if not (found := self._versions(path, Delimiter="/")):
            return super().ls(path, detail)  # which tells an empty directory from a missing one
        return found if detail else [info["name"] for info in found]

    def find(
        self,
        path: Any,
        maxdepth: Any = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **kwargs: Any,
    ) -> Any:
        if not kwargs.pop("versions", False):
            return super().find(path, maxdepth, withdirs, detail, prefix, **kwargs)
        refuse_unknown(kwargs | {"maxdepth": maxdepth, "withdirs": withdirs or None})
        found = {info["name"]: info for info in self._versions(path, prefix)}
        return found if detail else list(found)
