"""These tests use the installed wheel, on the mock driver that MOCK_DRIVER names."""

import io
import os
import shutil
from pathlib import Path

import pandas
import pytest

pytest_plugins = ["pytester"]

# pytester forgets the modules that a test imports, and those behind this cannot be imported twice.
pandas.read_parquet(io.BytesIO(pandas.DataFrame().to_parquet()))


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    shutil.copy(os.environ["MOCK_DRIVER"], folder / "libcuda.so.1")
    for name in ["libcupti.so.13", "libsanitizer-public.so"]:
        os.link(folder / "libcuda.so.1", folder / name)
    return folder


@pytest.fixture
def project(pytester, libraries, monkeypatch):
    """A folder in which `import gpu` gives CUDA's calls."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("STREAMSCOPE_CUPTI", str(libraries / "libcupti.so.13"))
    monkeypatch.setenv("STREAMSCOPE_SANITIZER", str(libraries / "libsanitizer-public.so"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(libraries / "cache"))
    # These tests may run under xdist themselves.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    # Its frames are a library's, as a framework's would be.
    packages = pytester.mkdir("site-packages")
    shutil.copy(Path(__file__).with_name("gpu.py"), packages)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    return pytester
