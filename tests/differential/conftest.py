from native.conftest import private_cache  # noqa: F401
