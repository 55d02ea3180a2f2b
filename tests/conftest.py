import gc
import os
import tempfile

# Prefect reads these when it is imported, so they come before any import of fairjudge.
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="fairjudge-prefect-", ignore_cleanup_errors=True)
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name
os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
# Made-up keys and a dead local endpoint, so that no test can reach a real cloud.
os.environ |= {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up-too"}
os.environ |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ |= {"AWS_DEFAULT_REGION": "us-east-1", "NO_GCE_CHECK": "true"}
os.environ.pop("AWS_PROFILE", None)
# Parallel workers inherit this, and no longer see FAIRJUDGE_DATA.
os.environ.setdefault("PUBLISHED_DATA", os.environ.pop("FAIRJUDGE_DATA", ""))

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import fairjudge  # noqa: E402, F401  Switches telemetry off.

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """The libraries' objects live to the end, and searching them for garbage slows every test."""
    gc.freeze()


@pytest.fixture(scope="session")
def prefect_url():
    """The embedded server of this process, for tests that start fairjudge in another."""
    from fairjudge.connectors.orchestration.embedded import _embedded_server

    return _embedded_server()


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A saved random Llama with a 1,024-token window."""
    from tests.support.tiny import make_model, make_tokenizer

    folder = tmp_path_factory.mktemp("tiny")
    make_model("llama", max_position_embeddings=1024).save_pretrained(folder)
    make_tokenizer("digits").save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from tests.support.services import s3_server

    with s3_server(tmp_path_factory.mktemp("cache")) as server:
        yield server


@pytest.fixture
def bucket(s3):
    """The address of a new, empty one."""
    return s3.new_bucket()


@pytest.fixture(scope="session")
def postgres():
    from tests.support.services import postgres_server

    with postgres_server() as server:
        yield server
