"""Here `spark` has a Hive metastore, Delta and Iceberg, so this folder needs its own process."""

import pytest

pytest.register_assert_rewrite("tests.warehouse.contract")


@pytest.fixture(scope="session")
def postgres():
    from tests.platforms.servers import postgres_server

    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def lake(postgres, tmp_path_factory):
    from tests.platforms.servers import lake_servers

    with lake_servers(postgres, tmp_path_factory.mktemp("lake")) as settings:
        yield settings


@pytest.fixture(scope="session")
def spark(lake):
    from tests.platforms.servers import local_session

    with local_session(lake) as session:
        yield session
