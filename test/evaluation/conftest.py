import pytest

from test.support.specifications import write_drives


@pytest.fixture
def folder(tmp_path):
    write_drives(tmp_path / "scores.csv")
    write_drives(tmp_path / "holdout.csv", seed=1)
    return tmp_path
