"""Reaching a URL through fsspec, with errors that say what to do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

from rejudge.errors import RejudgeError, StoreError
from rejudge.store.folder import Given, Made

REQUESTS_AT_ONCE = 16
S3 = ("s3://", "s3a://")
# Without max_concurrency, s3fs asks for a file's size before every read.
_S3_OPTIONS = {"max_concurrency": 1, "config_kwargs": {"max_pool_connections": 2 * REQUESTS_AT_ONCE}}
_S3_HINT = " Check the credentials, AWS_REGION and AWS_ENDPOINT_URL, which are read as the AWS CLI reads them."


@cache
def file_system(url: str) -> tuple[Any, str]:
    """With the path that the URL has in it."""
    try:
        from fsspec import url_to_fs

        # A cached listing would miss what other writers add.
        system, path = url_to_fs(url, use_listings_cache=False, **(_S3_OPTIONS if url.startswith(S3) else {}))
    except ImportError as error:
        advice = "pip install 'rejudge[s3]'" if url.startswith(S3) or error.name == "fsspec" else error
        raise RejudgeError(f"{url} needs more packages: {advice}") from None
    except Exception as error:  # Each file system has errors of its own.
        raise RejudgeError(f"Cannot open {url}: {error}") from None
    return system, path.rstrip("/")


@contextmanager
def reaching(url: str, verb: str) -> Iterator[None]:
    """Lets through only the error of a file that is not there to read."""
    try:
        yield
    except Exception as error:
        if isinstance(error, RejudgeError) or (isinstance(error, FileNotFoundError) and verb == "read"):
            raise
        cause = str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__
        raise StoreError(f"Cannot {verb} {url}: {cause}.{_S3_HINT * url.startswith(S3)}") from None


def side_by_side(operation: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        yield from threads.map(operation, items)


def modified(details: dict[str, Any]) -> float | None:
    """File systems have no common name for it."""
    when = details.get("LastModified") or details.get("mtime") or details.get("last_modified")
    return when.timestamp() if isinstance(when, datetime) else when if isinstance(when, int | float) else None
