import json
import re
from typing import NamedTuple

import pytest

from banach.cli import run


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=refuse)

    def complaint(self):
        """The one plain message of a refusal."""
        assert (self.status, self.out) == (2, "")
        assert "Traceback" not in self.err
        return self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is restored after a .py model

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return Result(status, out, re.sub(r"First run: compiling.*\n", "", err))

    return call
