import pytest

from sandbox.directory import Directory
from sandbox.errors import SandboxError


@pytest.mark.parametrize("path", ["home", "home/env", "home/env/pyvenv.cfg", "home/tenon-sandbox/etcd/data"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, path):
    theirs = tmp_path / path
    theirs.parent.mkdir(parents=True, exist_ok=True)
    theirs.write_text("export MINE=1\n")

    with pytest.raises(SandboxError, match="another --dir"):
        Directory(tmp_path / "home").claim()

    assert theirs.read_text() == "export MINE=1\n"
