import hashlib
import io
import zipfile

import pytest

from fairjudge import InputError
from fairjudge.connectors.datasets import built_in
from fairjudge.connectors.sources import web
from tests.support import published
from tests.support.server import serve

COMPAS = published.compas().encode()
LAW_SCHOOL = published.law_school().encode()


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(web, "_BACKOFF", 0)


def test_a_download_is_retried_checked_and_cached(tmp_path, monkeypatch):
    replies = [(503, {}, b""), (429, {}, b""), (200, {}, COMPAS)]
    with serve(lambda *_: replies.pop(0)) as url:
        monkeypatch.setattr(built_in, "_COMPAS_URL", url)
        monkeypatch.setattr(built_in, "_COMPAS_SHA256", hashlib.sha256(COMPAS).hexdigest())
        for _ in range(2):
            [file] = built_in.locate("compas", None, tmp_path)
            assert file.read_bytes() == COMPAS
    assert not replies


@pytest.mark.parametrize(
    ("source", "address", "reply", "message", "attempts"),
    [
        ("compas", "_COMPAS_URL", (404, {}, b""), "says 404.*--data", 1),
        ("compas", "_COMPAS_URL", (503, {}, b""), "says 503", 4),
        (
            "compas",
            "_COMPAS_URL",
            (200, {"Content-Length": 999}, b"id"),
            "Check the address and the connection",
            1,
        ),
        ("compas", "_COMPAS_URL", (200, {}, COMPAS), "not give the published file", 1),
        ("law_school", "_LAW_SCHOOL_URL", (200, {}, b"<html>"), "gives a web page", 1),
        ("law_school", "_LAW_SCHOOL_URL", (200, {}, LAW_SCHOOL), "not give the published file", 1),
        ("acs_income", "_ACS_URL", (200, {}, b"PK\x03\x04"), "not give the published file", 1),
    ],
    ids=["missing", "busy", "cut", "checksum", "page", "short", "truncated"],
)
def test_a_bad_download_is_not_kept(
    tmp_path, monkeypatch, source, address, reply, message, attempts
):
    asked = []
    with serve(lambda path, *_: asked.append(path) or reply) as url:
        monkeypatch.setattr(built_in, address, url)
        with pytest.raises(InputError, match=message):
            built_in.locate(source, None, tmp_path)
    assert len(asked) == attempts
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_acs_downloads_the_states_and_puerto_rico(tmp_path, monkeypatch):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("psam_p01.csv", published.census({}, {"SEX": 2}))
    asked = set()
    with serve(lambda path, *_: asked.add(path) or (200, {}, content.getvalue())) as url:
        monkeypatch.setattr(built_in, "_ACS_URL", url + "/{area}")
        assert len(built_in.locate("acs_income", None, tmp_path)) == 51
    assert "/pr" in asked
    assert "/dc" not in asked
