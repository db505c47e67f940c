"""The driver for Amazon S3 and stores like it. docs/s3.md lists the settings, rights and limits."""

from __future__ import annotations

import copy
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import IO, Any, NamedTuple, Self
from urllib.parse import unquote_plus, urlencode, urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from tfio_fs import errors
from tfio_fs.filesystem import FileStat, Options
from tfio_fs.logic.canonical import digest
from tfio_fs.logic.parts import Limits
from tfio_fs.logic.uri import split_bucket
from tfio_fs.objectstore import Download, ObjectStore, Page
from tfio_fs.stores.s3 import failures, headers
from tfio_fs.stores.s3.bucket import Bucket
from tfio_fs.stores.s3.client import Client
from tfio_fs.stores.s3.config import Config, arguments_from_environment
from tfio_fs.stores.s3.session import SETUP
from tfio_fs.transport.ranges import content_range, range_headers

_MAX_KEY = 1024
_MOST_VARIANTS = 32
_LONGEST_SIGNATURE = 7 * 24 * 3600
_NAMESPACE = {"xmlns": "http://s3.amazonaws.com/doc/2006-03-01/"}
_not_for_xml = re.compile(r"[\x00-\x1f\ufffe\uffff]").search


class _Upload(NamedTuple):
    id: str
    algorithm: str | None


def _document(
    root: str, tag: str, items: Sequence[Mapping[str, object]], **plain: str
) -> IO[bytes]:
    document = Element(root, _NAMESPACE)
    for item in items:
        element = SubElement(document, tag)
        for name, value in item.items():
            SubElement(element, name).text = str(value)
    for name, value in plain.items():
        SubElement(document, name).text = value
    return io.BytesIO(tostring(document, "utf-8"))


def _required(root: Element, tag: str) -> str:
    if not (text := root.findtext(tag)):
        raise errors.UnavailableError(f"the reply lacks its {tag}")
    return text


def _listed(item: Element) -> FileStat:
    # Whole seconds, since a listing may be more precise than a header.
    seconds = int(datetime.fromisoformat(item.findtext("LastModified", "")).timestamp())
    stat = FileStat(int(item.findtext("Size", "")), seconds * 10**9, False, item.findtext("ETag"))
    kind = item.findtext("StorageClass") or "STANDARD"
    return stat if kind == "STANDARD" else stat._replace(details={"x-amz-storage-class": kind})


def _version(item: Element) -> FileStat:
    if item.tag == "DeleteMarker":
        SubElement(item, "Size").text = "0"
    stat = _listed(item)._replace(version_id=item.findtext("VersionId") or "null")
    return stat._replace(version=None) if item.tag == "DeleteMarker" else stat


class S3FileSystem(ObjectStore):
    """Thread-safe. What is not given comes from `TFIO_FS_S3_<ARGUMENT>`, and then from boto3.

    `buckets` maps a bucket's name to the arguments that differ for it.
    """

    buckets = reads_from_end = True

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        region: str | None = None,
        profile: str | None = None,
        anonymous: bool | None = None,
        requester_pays: bool | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        credentials: tuple[str, ...] | None = None,
        upload_args: Mapping[str, Any] | None = None,
        part_size: int | str | None = None,
        verify: bool | None = None,
        bucket_owner: str | None = None,
        botocore_config: Mapping[str, Any] | None = None,
        buckets: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        inherited = arguments_from_environment()
        buckets = {**inherited.pop("buckets", {}), **(buckets or {})}
        self._config = (
            Config()
            .changed(inherited)
            .overlaid(
                {
                    "endpoint": endpoint,
                    "region": region,
                    "profile": profile,
                    "anonymous": anonymous,
                    "requester_pays": requester_pays,
                    "ca_file": ca_file,
                    "credentials": credentials,
                    "upload_args": upload_args,
                    "part_size": part_size,
                    "verify": verify,
                    "bucket_owner": bucket_owner,
                    "botocore_config": botocore_config,
                }
            )
        )
        self._overrides = {name: self._config.changed(o) for name, o in buckets.items()}
        self._clients: dict[str | None, Client] = {}
        self._buckets: dict[str, Bucket] = {}
        self._variants: dict[str, Self] = {}  # the least recently used first

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_clients": {}, "_buckets": {}, "_variants": {}}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._config!r})"

    def with_arguments(self, **arguments: Any) -> Self:
        """This filesystem with those arguments on top, in every bucket.

        Equal arguments give the same object while it is among the recently used. Those that
        differ only in `upload_args` share a session.
        """
        upload_args = arguments.pop("upload_args", None)
        return self._variant(arguments)._variant({"upload_args": upload_args or None})

    def _variant(self, arguments: Mapping[str, Any]) -> Self:
        if all(value is None for value in arguments.values()):
            return self
        config = self._config.overlaid(arguments)
        overrides = {name: old.overlaid(arguments) for name, old in self._overrides.items()}
        if (config, overrides) == (self._config, self._overrides):
            return self
        key = digest([config, overrides])
        with SETUP:
            if (variant := self._variants.pop(key, None)) is None:
                variant = copy.copy(self)
                variant._config, variant._overrides = config, overrides
                if "upload_args" in arguments:
                    variant._clients = self._clients
            self._variants[key] = variant
            if len(self._variants) > _MOST_VARIANTS:
                # Cached blocks may keep it alive for long, but need not keep its large sessions.
                oldest = self._variants.pop(next(iter(self._variants)))
                for client in (
                    oldest._clients.values() if oldest._clients is not self._clients else ()
                ):
                    client.drop_session()
        return variant

    def call(self, operation: str, **params: Any) -> dict[str, Any]:
        """Any method of boto3's S3 client, with these settings. botocore sends and retries it."""
        bucket = self._split(params.get("Bucket", ""))[0]
        return bucket.call(operation, params)

    def _split(self, key: str) -> tuple[Bucket, str]:
        name, within = split_bucket(key)
        if name not in self._buckets:
            with SETUP:
                config, own = self._overrides.get(name, self._config), name in self._overrides
                client = self._clients.setdefault(name if own else None, Client(config))
                self._buckets.setdefault(name, Bucket(client, name, config.upload_args))
        return self._buckets[name], within

    def check_name(self, path: str) -> None:
        try:
            size = len(split_bucket(path)[1].encode())
        except UnicodeEncodeError:
            raise errors.InvalidArgumentError("a key must be valid Unicode") from None
        if size > _MAX_KEY:
            raise errors.InvalidArgumentError(f"a key may have {_MAX_KEY} bytes, not {size}")

    def store_id(self, path: str) -> str:
        return self._split(path)[0].client.session.endpoint

    def user_id(self, path: str) -> str:
        return self._split(path)[0].client.session.user_id

    def most_attempts(self, key: str) -> float:
        return self._split(key)[0].client.session.most_attempts

    def part_limits(self, key: str) -> Limits:
        return Limits(fixed=self._split(key)[0].client.config.part_size)

    def honours_conditions(self, key: str) -> bool | None:
        host = urlsplit(self.store_id(key)).hostname or ""
        return host.endswith((".amazonaws.com", ".amazonaws.com.cn")) or None

    def checksum(self, path: str, stat: FileStat) -> str | None:
        found = re.fullmatch(r'"?([0-9a-f]{32}(-\d+)?)"?', stat.version or "")
        return found[1] if found and self._split(path)[0].etags_are_md5 else None

    def sign_url(self, key: str, seconds: int, method: str, **params: Any) -> str:
        """`params` are those of boto3's `get_object` or `put_object`."""
        if seconds > _LONGEST_SIGNATURE:
            raise errors.InvalidArgumentError("S3 signs a URL for seven days at most")
        bucket, key = self._split(key)
        return bucket.sign(key, seconds, method, params)

    # Reading

    def head_object(self, key: str, options: Options) -> FileStat:
        bucket, key = self._split(key)
        return bucket.head(key, options.version_id)

    def get_object(self, key: str, offset: int, n: int, options: Options) -> Download | None:
        bucket, key = self._split(key)
        reply = bucket.get(key, options.version_id, range_headers(offset, n, options))
        found = reply.headers
        if reply.status == 206:
            start, end, size = content_range(reply, offset)
            return Download(headers.describe(found, size), start, end, reply)
        length = found.get("content-length", "")
        if (
            reply.status == 200
            and length.isdecimal()
            and "etag" in found
            and "content-range" not in found
        ):
            # The server has ignored Range.
            return Download(headers.describe(found, int(length)), 0, int(length), reply)
        reply.close()
        if reply.status != 304:
            raise errors.UnavailableError("the reply does not say which bytes it holds")
        return None

    def list_buckets(self) -> list[str]:
        root, _ = self._split("")[0].client.ask("GET", "", None)
        return [name.text or "" for name in root.iterfind("Buckets/Bucket/Name")]

    def list_objects(self, prefix: str, shallow: bool, token: str | None, limit: int) -> Page:
        bucket, within = self._split(prefix)
        directory = within[: within.rfind("/") + 1]
        if within == directory:
            return self._list(bucket, within, shallow, token, limit)
        if bucket.takes_any_prefix:
            with errors.ignoring(errors.InvalidArgumentError, errors.UnimplementedError):
                return self._list(bucket, within, shallow, token, limit)
        page = self._list(bucket, directory, shallow, token, limit)
        bucket.takes_any_prefix = False
        objects = [item for item in page.objects if item[0].startswith(prefix)]
        return Page(objects, [key for key in page.prefixes if key.startswith(prefix)], page.token)

    def _list(
        self, bucket: Bucket, prefix: str, shallow: bool, token: str | None, limit: int
    ) -> Page:
        query: dict[str, object] = {"list-type": 2, "encoding-type": "url", "prefix": prefix}
        query |= {"delimiter": "/"} if shallow else {}
        query |= {"continuation-token": token} if token else {}
        query |= {"max-keys": limit} if limit < 1000 else {}
        root, _ = bucket.client.ask("GET", bucket.name, None, query)
        decode = unquote_plus if root.findtext("EncodingType") == "url" else str
        stem = f"{bucket.name}/"
        try:
            found = root.findall("Contents")
            objects = [(stem + decode(item.findtext("Key", "")), _listed(item)) for item in found]
        except ValueError as error:
            raise errors.UnavailableError(f"the listing cannot be parsed ({error})") from error
        prefixes = [
            stem + decode(item.text or "") for item in root.iterfind("CommonPrefixes/Prefix")
        ]
        goes_on = _required(root, "IsTruncated") == "true"
        return Page(
            objects, prefixes, _required(root, "NextContinuationToken") if goes_on else None
        )

    def list_object_versions(self, key: str, token: Any) -> tuple[Sequence[FileStat], Any]:
        bucket, key = self._split(key)
        query = {"versions": "", "encoding-type": "url", "prefix": key, **(token or {})}
        root, _ = bucket.client.ask("GET", bucket.name, None, query)
        decode = unquote_plus if root.findtext("EncodingType") == "url" else str
        items = [item for item in root if item.tag in ("Version", "DeleteMarker")]
        own = [item for item in items if decode(item.findtext("Key", "")) == key]
        if {item.tag for item in own} != {"Version"}:  # some servers list the two kinds apart
            own.sort(
                key=lambda item: (
                    _required(item, "LastModified"),
                    item.findtext("IsLatest") == "true",
                ),
                reverse=True,
            )
        found = [_version(item) for item in own]
        # The key itself comes before all that only start with it.
        if _required(root, "IsTruncated") != "true" or len(own) < len(items):
            return found, None
        return found, {
            "key-marker": key,
            "version-id-marker": _required(root, "NextVersionIdMarker"),
        }

    # Writing

    def put_object(self, key: str, data: IO[bytes], options: Options) -> FileStat:
        bucket, key = self._split(key)
        new = headers.for_new_object(bucket.configured, options)

        def send(tag: str | None) -> dict[str, str]:
            asked = new | headers.conditions(options._replace(if_version=tag))
            return bucket.with_checksum(
                data,
                bucket.algorithm(),
                lambda checksum: bucket.client.call(
                    "PUT", bucket.name, key, {}, asked | checksum, data
                ),
            )

        found = bucket.if_match(key, options.if_version, send)
        return headers.describe(found, data.seek(0, os.SEEK_END))._replace(
            content_type=new.get("content-type")
        )

    def copy_object(self, source: str, target: str, stat: FileStat, options: Options) -> None:
        (old, source), (new, target) = self._split(source), self._split(target)
        if old.client is not new.client:
            raise errors.UnimplementedError("the buckets are reached with different settings")
        if any(name.startswith(headers.DESCRIPTIVE) for name in new.configured):
            raise errors.UnimplementedError("a plain copy would ignore these upload_args")
        if options.preserve:
            # A stat from a listing has no details.
            details = (stat if stat.content_type else old.head(source)).details
            options = options._replace(
                details={k: details[k] for k in headers.STORAGE if k in details}
            )
        asked = headers.for_new_object(new.configured, options)
        root, _ = old.as_source(
            source, stat, lambda pinned: new.client.ask("PUT", new.name, target, {}, asked | pinned)
        )
        _required(root, "ETag")

    def kept_details(self, key: str, stat: FileStat, preserve: bool) -> Mapping[str, str]:
        names = (*headers.CONTENT, *headers.STORAGE) if preserve else headers.CONTENT
        kept = {name: stat.details[name] for name in names if name in stat.details}
        if stat.details.get("x-amz-tagging-count", "0") != "0":
            bucket, key = self._split(key)
            tags = bucket.client.ask("GET", bucket.name, key, {"tagging": ""})[0].iterfind(
                "TagSet/Tag"
            )
            kept["x-amz-tagging"] = urlencode(
                [(t.findtext("Key", ""), t.findtext("Value", "")) for t in tags]
            )
        return kept

    def create_upload(self, key: str, options: Options, copies: bool) -> _Upload:
        bucket, key = self._split(key)
        asked = headers.for_new_object(bucket.configured, options)
        if algorithm := bucket.algorithm(copies):
            asked["x-amz-checksum-algorithm"] = algorithm
        root, _ = bucket.client.ask("POST", bucket.name, key, {"uploads": ""}, asked)
        return _Upload(_required(root, "UploadId"), algorithm)

    def upload_part(
        self, key: str, upload: _Upload, number: int, data: IO[bytes]
    ) -> dict[str, Any]:
        bucket, key = self._split(key)

        def send(checksum: dict[str, str]) -> dict[str, Any]:
            query = {"partNumber": number, "uploadId": upload.id}
            found = bucket.client.call(
                "PUT", bucket.name, key, query, bucket.secret | checksum, data
            )
            if "etag" not in found:
                raise errors.UnavailableError("the reply lacks its ETag")
            receipt = {"PartNumber": number, "ETag": found["etag"]}
            return receipt | {
                f"Checksum{upload.algorithm}": v for v in checksum.values() if upload.algorithm
            }

        return bucket.with_checksum(data, upload.algorithm, send)

    def copy_part(
        self,
        key: str,
        upload: _Upload,
        number: int,
        source: str,
        stat: FileStat,
        span: tuple[int, int],
    ) -> dict[str, Any]:
        (old, source), (new, key) = self._split(source), self._split(key)
        if old.client is not new.client:
            raise errors.UnimplementedError("the buckets are reached with different settings")
        query = {"partNumber": number, "uploadId": upload.id}
        asked = new.secret | {"x-amz-copy-source-range": f"bytes={span[0]}-{span[1] - 1}"}
        root, _ = old.as_source(
            source, stat, lambda pinned: new.client.ask("PUT", new.name, key, query, asked | pinned)
        )
        checksums = {
            each.tag: each.text for each in root if each.tag == f"Checksum{upload.algorithm}"
        }
        return {"PartNumber": number, "ETag": _required(root, "ETag"), **checksums}

    def complete_upload(
        self, key: str, upload: _Upload, receipts: Sequence[Any], options: Options
    ) -> FileStat:
        bucket, key = self._split(key)
        body = _document("CompleteMultipartUpload", "Part", receipts)

        def send(tag: str | None) -> FileStat:
            asked = bucket.secret | headers.conditions(options._replace(if_version=tag))
            root, found = bucket.client.ask(
                "POST", bucket.name, key, {"uploadId": upload.id}, asked, body
            )
            return headers.describe(found, 0)._replace(
                version=_required(root, "ETag"), content_type=None
            )

        try:
            return bucket.if_match(key, options.if_version, send)
        except errors.InvalidArgumentError as error:
            if "(InvalidPart)" not in error.reason:
                raise
        # A part that was sent twice has the ETag of whichever came last, and with KMS they differ.
        tags = dict(self._stored_parts(bucket, key, upload.id))
        receipts = [
            each | {"ETag": tags.get(each["PartNumber"], each["ETag"])} for each in receipts
        ]
        body = _document("CompleteMultipartUpload", "Part", receipts)
        return bucket.if_match(key, options.if_version, send)

    def _stored_parts(self, bucket: Bucket, key: str, upload: str) -> Iterator[tuple[int, str]]:
        query = {"uploadId": upload}
        while True:
            root, _ = bucket.client.ask("GET", bucket.name, key, query)
            for part in root.iterfind("Part"):
                yield int(_required(part, "PartNumber")), _required(part, "ETag")
            if root.findtext("IsTruncated") != "true":
                return
            query["part-number-marker"] = _required(root, "NextPartNumberMarker")

    def abort_upload(self, key: str, upload: _Upload) -> None:
        bucket, key = self._split(key)
        bucket.client.call("DELETE", bucket.name, key, {"uploadId": upload.id})

    def abort_twins(self, key: str, upload: _Upload, seconds: float) -> None:
        bucket, within = self._split(key)
        root, _ = bucket.client.ask("GET", bucket.name, None, {"uploads": "", "prefix": within})
        began = {
            _required(each, "UploadId"): datetime.fromisoformat(_required(each, "Initiated"))
            for each in root.iterfind("Upload")
            if each.findtext("Key") == within
        }
        ours = began.pop(upload.id, None)
        for other, when in began.items():
            is_twin = ours and timedelta(0) <= ours - when <= timedelta(0, seconds)
            with errors.ignoring(FileNotFoundError):  # someone else's, which has just ended
                if is_twin and not any(self._stored_parts(bucket, within, other)):
                    self.abort_upload(key, _Upload(other, None))

    # Deleting

    def delete_object(self, key: str) -> None:
        bucket, key = self._split(key)
        bucket.client.call("DELETE", bucket.name, key)

    def delete_objects(self, keys: Sequence[str]) -> Mapping[str, OSError]:
        bucket = self._split(keys[0])[0]
        if not bucket.takes_batches or any(map(_not_for_xml, keys)):
            raise errors.UnimplementedError
        names = [{"Key": key[len(bucket.name) + 1 :]} for key in keys]
        body = _document("Delete", "Object", names, Quiet="true")

        def send(md5: dict[str, str]) -> Element:  # older stores need the one, and AWS either
            asked = md5 or headers.checksum(body, "CRC32")
            return bucket.client.ask("POST", bucket.name, None, {"delete": ""}, asked, body)[0]

        try:
            root = bucket.with_checksum(body, None, send)
        except errors.UnimplementedError:
            bucket.takes_batches = False
            raise
        stay = {
            f"{bucket.name}/{each.findtext('Key')}": failures.from_reply(
                0, each.findtext("Code", ""), each.findtext("Message", "")
            )
            for each in root.iterfind("Error")
        }
        for unknown in stay.keys() - set(keys):
            raise stay[unknown]
        return stay
