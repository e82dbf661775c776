import pytest

from simapp.locations import Location


@pytest.fixture(params=["folder", "bucket", "minio"])
def root(request, tmp_path):
    """An empty location in each kind of store."""
    if request.param == "folder":
        return Location.parse(tmp_path / "root")
    return request.getfixturevalue(request.param)
