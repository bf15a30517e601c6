import os

import pytest

from jaxheur.files import write_file, write_files


def test_a_failure_leaves_every_old_file_whole_and_no_draft(tmp_path, monkeypatch):
    old = {tmp_path / "a": "old a", tmp_path / "b": "old b"}
    write_files(old)
    room = [None]

    def fill_the_disk(_):
        if not room:
            raise OSError("No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_files(dict.fromkeys(old, "new"))
    assert {path: path.read_text() for path in tmp_path.iterdir()} == old


def test_links_and_permissions_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write_file(link, "ä")
    assert link.is_symlink() and target.read_bytes() == "ä".encode()
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_temporary_file_is_no_more_readable_than_the_target(tmp_path, monkeypatch, mode):
    target, temporary_modes = tmp_path / "target", []
    target.touch()
    target.chmod(mode)
    monkeypatch.setattr(os, "fsync", lambda file: temporary_modes.append(os.fstat(file).st_mode))
    write_file(target, "private")
    assert temporary_modes[0] & 0o777 & ~mode == 0
    assert target.stat().st_mode & 0o777 == mode


def test_unwritable_paths_are_named(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        write_file(tmp_path / "missing" / "file", "")
    with pytest.raises(ValueError, match="is a folder"):
        write_file(tmp_path, "")
