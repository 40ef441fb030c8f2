import pytest

from banach.extras import MissingExtra, require


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(MissingExtra, match=r'needs no_such_module.*pip install "\.\[gym\]"'):
        require("no_such_module.part", "gym")


def test_a_broken_install_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "half_installed.py").write_text("import no_such_module")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="No module named 'no_such_module'"):
        require("half_installed", "gym")
