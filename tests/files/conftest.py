import pytest

from tests.files import tables


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file's content."""

    def read(content, name="data", **options):
        return tables.read(tables.saved(tmp_path / name, content), **options)

    return read
