"""`.gk` files, as they are saved and as people leave them."""

import os
import stat

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops


def größe(π):
    return ops.cond(π > 0, lambda: π * 2, lambda: π)[0]


PROGRAM = gk.trace(größe, gk.f64)
OTHER = gk.trace(lambda: 1)


@pytest.fixture
def path(tmp_path):
    gk.save(PROGRAM, tmp_path / "prögram 1.gk")
    return tmp_path / "prögram 1.gk"


def test_a_file_is_a_version_line_and_the_text(path):
    assert path.read_bytes() == f"graphkit 1\n{PROGRAM}\n".encode()
    loaded = gk.load(str(path))
    assert loaded == PROGRAM
    assert loaded.results[0].location.text.startswith(f"{loaded.results[0]} = Project(")


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" ", "\t").rstrip().encode(),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        lambda text: ("# top\n\n" + text.replace("\n", ' # a "note\n\n')).encode(),
        lambda text: text.replace(", ", " ,\n").replace(" : f64\n", "\n").encode(),
    ],
)
def test_edits_that_make_no_difference(path, edit):
    path.write_bytes(edit(path.read_text("utf-8")))
    assert str(gk.load(path)) == str(PROGRAM)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1, column 1: expected the line 'graphkit 1'"),
        (b"program p() {}", "expected the line 'graphkit 1'"),
        (b"graphkit 1\r\n# gr\xf6\xdfe", "line 2, column 5: expected UTF-8, found the byte 0xf6"),
    ],
)
def test_a_bad_file_is_named(path, data, message):
    path.write_bytes(data)
    with pytest.raises(gk.ParseError, match=message) as caught:
        gk.load(path)
    assert str(caught.value).startswith(str(path))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="prögram"):
        gk.save(OTHER, path)
    assert gk.load(path) == PROGRAM
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_reported_by_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"wanted\.gk"):
        gk.save(PROGRAM, tmp_path / "missing" / "wanted.gk")


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_follows_a_link_and_keeps_the_mode(path):
    path.chmod(0o640)
    link = path.with_name("link.gk")
    link.symlink_to(path)
    gk.save(OTHER, link)
    assert link.is_symlink()
    assert gk.load(path) == OTHER
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


WHOLE = np.zeros(4)
PART = WHOLE[1:]


def writes_a_global():
    WHOLE[1] = 1.0
    return PART[0]


def test_saving_warns_of_what_will_not_come_back(path):
    with pytest.warns(UserWarning, match="Opaque"):
        gk.save(gk.trace(gk.opaque(print), gk.f64), path)
    with pytest.warns(UserWarning, match="share memory"):
        gk.save(gk.stage(writes_a_global), path)
