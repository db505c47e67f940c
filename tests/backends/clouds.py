"""A new bucket on an emulator. `env` and `fs` reach it through `proxy`; the rest goes direct."""

import json
import urllib.request
from urllib.parse import quote

import adlfs
import gcsfs
from azure.storage.blob import BlobServiceClient, ContentSettings
from backends import loopback

import tfio_fs


class Cloud:
    def __init__(self, endpoint, proxy, name):
        self.endpoint, self.proxy, self.name = endpoint, proxy, name
        self.uri = f"{self.scheme}://{name}"
        self.variables = loopback.environment(**{self.scheme: proxy.url})
        self.create()
        self.fs = self.backend()
        self.env = self.new_env()

    def new_env(self, fs=None, **settings):
        env = tfio_fs.Env(**settings)
        env.register_scheme(self.scheme, tfio_fs.FsspecFileSystem(fs or self.fs))
        return env

    def requests_of(self, call):
        self.fs.invalidate_cache()
        before = len(self.proxy.records)
        call()
        return self.proxy.records[before:]


class Google(Cloud):
    scheme = "gs"

    def backend(self, **options):
        options = {"endpoint_url": self.proxy.url, "skip_instance_cache": True} | options
        return gcsfs.GCSFileSystem(token="anon", **options)

    def _call(self, target, body=None, kind="application/json"):
        request = urllib.request.Request(self.endpoint + target, body, {"Content-Type": kind})
        with urllib.request.urlopen(request) as reply:
            return reply.read()

    def create(self):
        self._call("/storage/v1/b", json.dumps({"name": self.name}).encode())

    def put(self, key, data=b"", metadata=None, encoding=None, cold=False):
        resource = {"name": key, "metadata": metadata, "contentEncoding": encoding}
        resource["storageClass"] = "COLDLINE" if cold else None
        head = f"--cut\r\n\r\n{json.dumps(resource)}\r\n--cut\r\n\r\n".encode()
        target = f"/upload/storage/v1/b/{self.name}/o?uploadType=multipart"
        self._call(target, head + data + b"\r\n--cut--", "multipart/related; boundary=cut")
        return f"{self.uri}/{key}"

    def get(self, key):
        return self._call(f"/{self.name}/{quote(key, safe='')}")

    def storage(self, key):
        """Its content encoding, and whether it is in cold storage."""
        found = json.loads(self._call(f"/storage/v1/b/{self.name}/o/{quote(key, safe='')}"))
        return found.get("contentEncoding"), found["storageClass"] == "COLDLINE"

    def names(self):
        return [o["name"] for o in json.loads(self._call(f"/storage/v1/b/{self.name}/o"))["items"]]


class Azure(Cloud):
    scheme = "az"

    def backend(self, **options):
        given = {"connection_string": loopback.connection_string(self.proxy.url)} | options
        return adlfs.AzureBlobFileSystem(skip_instance_cache=True, **given)

    def create(self):
        text = loopback.connection_string(self.endpoint)
        self.container = BlobServiceClient.from_connection_string(text).create_container(self.name)

    def put(self, key, data=b"", metadata=None, encoding=None, cold=False):
        settings = ContentSettings(content_encoding=encoding)
        blob = self.container.get_blob_client(key)
        blob.upload_blob(data, overwrite=True, metadata=metadata, content_settings=settings)
        if cold:
            blob.set_standard_blob_tier("Cool")
        return f"{self.uri}/{key}"

    def get(self, key):
        return self.container.download_blob(key).readall()

    def storage(self, key):
        found = self.container.get_blob_client(key).get_blob_properties()
        return found.content_settings.content_encoding, found.blob_tier == "Cool"

    def names(self):
        return list(self.container.list_blob_names())
