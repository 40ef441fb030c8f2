import os
import stat
import subprocess
import sys

import pytest

from banach.formats.atomic import discard_drafts, replacing


@pytest.fixture(autouse=True, params=["unnamed", "named"])
def drafts(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return request.param


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_old_file_stands_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "policy.csv"
    path.write_text("old")
    path.chmod(0o640)
    with replacing(path) as draft:
        draft.write_text("new")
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


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give a file away")
@pytest.mark.parametrize("allowed", [True, False])
def test_the_owner_and_group_are_kept_or_the_new_group_gains_nothing(
    tmp_path, monkeypatch, allowed
):
    def forbid(*_):
        raise PermissionError

    (path := tmp_path / "policy.csv").write_text("old")
    os.chown(path, 1234, 5678)
    path.chmod(0o664)
    if not allowed:
        monkeypatch.setattr(os, "chown", forbid)
    with replacing(path) as draft:
        draft.write_text("new")
    expected = (1234, 5678, 0o664) if allowed else (0, os.getegid(), 0o644)
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == expected


@pytest.mark.slow
def test_a_killed_save_leaves_nothing_beyond_the_next_save(tmp_path, drafts):
    script = (
        "import os, sys\n"
        "from banach.formats.atomic import replacing\n"
        "if sys.argv[1] == 'named': vars(os).pop('O_TMPFILE', None)\n"
        "with replacing(sys.argv[2]) as draft:\n"
        "    draft.write_text('half')\n"
        "    os._exit(9)\n"
    )
    assert subprocess.run([sys.executable, "-c", script, drafts, tmp_path / "lost"]).returncode == 9
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "b") as second:
        first.write_text("a")
        second.write_text("b")
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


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
