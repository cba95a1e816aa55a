from tests.scoring.conftest import cfl, folder  # noqa: F401
