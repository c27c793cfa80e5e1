"""The rule for what may be replaced, on its own."""

import os
import random
import shutil
from pathlib import Path

import pytest

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.outputs import Output, write_together


@pytest.mark.parametrize("seed", range(5))
def test_any_sequence_of_writes_and_edits_follows_the_rule(seed):
    rng, path, writer = random.Random(seed), Path("out/table.csv"), None
    path.parent.mkdir()
    for step in range(60):
        action, content = rng.choice(["predict", "audit", "force", "edit", "remove"]), str(step).encode()
        before = path.read_bytes() if path.exists() else None
        if action == "edit":
            path.write_bytes(content)
            writer = "user"
        elif action == "remove":
            Output(path, "predict").remove()
            writer = None if writer == "predict" else writer
            assert path.exists() == (writer is not None)
        elif action == "force" or writer in (None, action):
            writer = "audit" if action == "force" else action
            Output(path, writer, overwrite=action == "force").write(content)
            assert path.read_bytes() == content
        else:
            with pytest.raises(HierMatchError, match="--overwrite"):
                Output(path, action).write(content)
            assert path.read_bytes() == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_replaced_under_any_name(link):
    Output(Path("labels.csv"), "suggest").write(b"ours")
    link("labels.csv", "alias.csv")
    for name, source in (("labels.csv", "alias.csv"), ("alias.csv", "./labels.csv")):
        output = Output(Path(name), "suggest", [source], overwrite=True)
        with pytest.raises(HierMatchError, match="is an input"):
            output.write(b"new")
        output.remove()
        assert Path(name).read_bytes() == b"ours"


def test_an_edit_made_while_the_command_runs_is_kept():
    output = Output(Path("table.csv"), "predict")
    output.write(b"first")
    with pytest.raises(HierMatchError, match="has been changed since"), output.check().open() as file:
        file.write(b"second")
        output.path.write_bytes(b"edited")
    assert output.path.read_bytes() == b"edited" and not list(Path().glob(".*.partial"))


def test_a_moved_folder_still_knows_its_outputs_and_a_renamed_output_is_the_users():
    Output(Path("here/table.csv"), "predict").write(b"first")
    shutil.move("here", "there")
    shutil.copy("there/table.csv", "there/labels.csv")
    Output(Path("there/table.csv"), "predict").write(b"second")
    with pytest.raises(HierMatchError, match="not known as an output"):
        Output(Path("there/labels.csv"), "predict").check()


def test_files_written_together_all_stay_if_one_cannot_be_written():
    first, second = (Output(Path(name), "fit") for name in ("a", "b"))
    write_together({first: b"1", second: b"1"})
    for blocked in ("a", "b"):
        Path(f".{blocked}.partial").mkdir()
        with pytest.raises(HierMatchError, match="Cannot write"):
            write_together({first: b"2", second: b"2"})
        assert (first.path.read_bytes(), second.path.read_bytes()) == (b"1", b"1")
        Path(f".{blocked}.partial").rmdir()


def test_another_users_record_in_a_shared_folder_stops_no_write(monkeypatch):
    def refuse(path, mode):
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr("hiermatch_mm.outputs.open", refuse, raising=False)
    Output(Path("table.csv"), "predict").write(b"rows")
    assert Path("table.csv").read_bytes() == b"rows"
