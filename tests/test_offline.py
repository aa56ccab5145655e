"""The tests that start S3 clients or Ray. To run some of them: python -m tests.offline tests/offline_s3.py -k NAME"""

import subprocess
import sys

import pytest

from tests.conftest import rejudge, write
from tests.offline import pytest_inside
from tests.traces import runs


@pytest.mark.parametrize("file", ["test_store_contract.py", "offline_s3.py", "offline_ray.py"])
def test_with_only_loopback(file, tmp_path):
    assert pytest_inside(tmp_path, f"tests/{file}") == 0


def test_the_extras_are_named_when_they_are_missing(monkeypatch):
    runs("out", a="x")
    for module in ("fsspec", "ray"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "pip install 'rejudge[s3]'" in rejudge("ingest", "out", "--store", "s3://b/p", status=2).err
    assert "pip install 'rejudge[ray]'" in rejudge("ingest", "out", "--engine", "ray", status=2).err


def test_local_work_imports_none_of_them():
    runs("out", a="x")
    write("eval.yaml", "judges: [{name: j, check: return True}]")
    script = "import rejudge, sys; rejudge.open().score('eval.yaml', 'out'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "duckdb" in loaded
    assert not {"fsspec", "s3fs", "botocore", "ray"}.intersection(loaded)
