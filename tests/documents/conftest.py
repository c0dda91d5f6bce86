import pytest

from budwood.documents.pages import pages_of
from budwood.documents.readers import read_document
from budwood.util.errors import InputError


@pytest.fixture
def read(tmp_path, capfd):
    def read(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_document(tmp_path / name)

    yield read
    assert capfd.readouterr().err == ""


@pytest.fixture
def refused(read, tmp_path):
    def refused(name, data, cause):
        with pytest.raises(InputError, match=cause) as caught:
            read(name, data)
        assert str(caught.value).startswith(f"{tmp_path / name} ")
        assert "\n" not in str(caught.value)

    return refused


@pytest.fixture
def pages(read):
    return lambda name, data: [(page.location, page.text) for page in pages_of(read(name, data))]
