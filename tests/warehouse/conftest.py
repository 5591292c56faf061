import pytest

pytest.register_assert_rewrite("tests.warehouse.contract")


@pytest.fixture
def site(spark, tmp_path):
    from tests.warehouse.contract import FolderSite

    return FolderSite(spark, {"path": str(tmp_path / "it's `my` [warehouse] 100%")})
