import os
import stat

import pytest

from banach.formats.atomic import discard_drafts, replacing


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_old_file_stands_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "policy.csv"
    path.write_text("old")
    path.chmod(0o640)
    with replacing(path) as draft:
        draft.write_text("new")
        assert draft.name == "policy.csv"
        assert path.read_text() == "old"
    assert (path.read_text(), mode(path)) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_failed_write_changes_nothing(tmp_path, fault):
    def write_half():
        with replacing(path) as draft:
            draft.write_text("ne")
            raise fault

    path = tmp_path / "policy.csv"
    path.write_text("old")
    with pytest.raises(fault):
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    with replacing(tmp_path / "new") as draft:
        draft.write_text("")
    assert mode(tmp_path / "new") == mode(tmp_path / "plain")


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as draft:
        assert draft == tmp_path / "pipe"
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "kind"), [("missing/policy.csv", FileNotFoundError), (".", IsADirectoryError)]
)
def test_errors_name_the_users_path(tmp_path, name, kind):
    with pytest.raises(kind) as raised, replacing(tmp_path / name):
        pass
    assert raised.value.filename == str(tmp_path / name)


def test_drafts_can_be_discarded_without_unwinding(tmp_path):
    writing = replacing(tmp_path / "policy.csv")
    writing.__enter__().write_text("half")
    discard_drafts()
    assert list(tmp_path.iterdir()) == []
