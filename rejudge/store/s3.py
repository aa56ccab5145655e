"""What S3 has beyond fsspec's common ground: listing from a key on, codes for errors, and old versions."""

from collections.abc import Collection, Iterator
from typing import Any

from rejudge.errors import StoreError
from rejudge.store.remote import RemoteFolder
from rejudge.store.urls import S3, reaching

_CONTESTED = ("PreconditionFailed", "ConditionalRequestConflict")
_TRIAL = "segments/trial"
_NEXT_PAGE = ("ContinuationToken", "KeyMarker", "VersionIdMarker")


def folder_at(url: str) -> RemoteFolder:
    if "://" not in (url := url.rstrip("/")):
        raise StoreError(f"{url}// names no bucket. Write {url}//BUCKET/PREFIX.")
    return S3Folder(url) if url.startswith(S3) else RemoteFolder(url)


class S3Folder(RemoteFolder):
    def drop_old_versions(self, but: Collection[str]) -> None:
        bucket, prefix = _split(self._at(""))

        def drop(version: dict[str, Any]) -> None:
            self._system.call_s3("delete_object", Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])

        with reaching(self.path, "delete old versions from"):
            # This tells whether the bucket keeps versions, and needs no right that a store does not need anyway.
            self.write(_TRIAL, b"")
            if not self._system.call_s3("delete_object", Bucket=bucket, Key=prefix + _TRIAL).get("DeleteMarker"):
                return
            for subfolder in ("segments/", "replies/", "batches/"):
                pages = list(self._pages("list_object_versions", Bucket=bucket, Prefix=prefix + subfolder))
                files = [one for page in pages for one in page.get("Versions", ()) if not one["IsLatest"]]
                self.each(drop, [one for one in files if one["Key"].removeprefix(prefix) not in but])

    def _list(self, place: str, after: str) -> Iterator[dict[str, Any]]:
        """From the start, a long log would take a request for each 1,000 commits."""
        bucket, prefix = _split(f"{place}/")
        start = {"StartAfter": prefix + after} if after else {}
        for page in self._pages("list_objects_v2", Bucket=bucket, Prefix=prefix, Delimiter="/", **start):
            for one in (*page.get("CommonPrefixes", ()), *page.get("Contents", ())):
                yield one | {"name": f"{bucket}/{one.get('Key') or one['Prefix']}", "size": one.get("Size")}

    def _pages(self, call: str, **asked: str) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self._system.call_s3(call, **asked))
            if not page.get("IsTruncated"):
                return
            asked |= {name: page[f"Next{name}"] for name in _NEXT_PAGE if f"Next{name}" in page}

    def _put_if_absent(self, name: str, data: bytes) -> bool:
        try:
            return super()._put_if_absent(name, data)
        except OSError as error:
            # Servers differ in the details by which s3fs would tell.
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code == "NotImplemented":
                raise NotImplementedError from error
            if code not in _CONTESTED:
                raise
            return False


def _split(place: str) -> tuple[str, str]:
    bucket, _, prefix = place.partition("/")
    return bucket, prefix
