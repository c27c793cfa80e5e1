"""Other Pythons, systems and cards, as far as their faults can be caused here."""

import io
import os
import pkgutil
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from torch import distributed as dist

import hiermatch_mm
from hiermatch_mm.engine import distributed
from hiermatch_mm.errors import HierMatchError, Notice
from tests.support.photos import hiermatch, quick_fit, write_animals
from tests.support.runs import FIXTURES, TOY, free_port, tool, toy_config

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, or Linux's network interfaces")


def test_training_without_find_loader_as_on_python_3_14(run, monkeypatch):
    monkeypatch.delattr(pkgutil, "find_loader", raising=False)
    assert run()["iter"] == 12 and not hasattr(pkgutil, "find_loader")


def test_training_without_a_compiler_as_on_windows(run, monkeypatch):
    from setuptools._distutils.compilers.errors import Error

    def no_visual_cpp():
        raise Error("Microsoft Visual C++ 14.0 or greater is required")

    real = sysconfig.get_config_var
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: None if name == "CC" else real(name))
    monkeypatch.setattr("distutils.ccompiler.new_compiler", no_visual_cpp)
    assert run()["iter"] == 12 and "Visual C++" in next(Path("run").glob("*/*.log")).read_text()


@linux_only
def test_fit_deletes_and_replaces_no_open_file_as_windows_would_refuse(tmp_path, monkeypatch):
    def refusing(real):
        def call(*paths, **options):
            open_files = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
            for path in paths:
                if os.path.realpath(path) in open_files and not str(path).endswith("lock"):  # filelock knows Windows
                    raise PermissionError(13, "The file is being used by another process", str(path))
            return real(*paths, **options)

        return call

    write_animals(tmp_path, per_class=4)
    for name in ("unlink", "replace", "rename"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    monkeypatch.setattr(Path, "unlink", refusing(Path.unlink))  # Python 3.10's is bound to the real os.unlink
    with pytest.raises(HierMatchError, match="channels must be counts"):
        quick_fit(options={"model.backbone.channels": (0,)})
    assert not Path("model").exists()
    for _ in range(2):
        quick_fit(steps=1, overwrite=True)
    assert not Path("model/run").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_names_in_any_script_print_in_any_encoding(tmp_path, monkeypatch, encoding):
    write_animals(tmp_path, per_class=4)
    text = Path("labels.csv").read_text().replace("Felidae", "ネコ科").replace("family", "семейство")
    Path("labels.csv").write_text(text, encoding="utf-8")
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    levels = ["--levels", "семейство,genus,species"]
    hiermatch("check", "labels.csv", *levels)
    assert "ネコ科".encode(encoding, "backslashreplace") in sys.stdout.buffer.getvalue()
    hiermatch("fit", "labels.csv", *levels, "--out", "model", "--recipe", "scratch", "--steps", 1, "--image-size", 8)
    assert (
        "семейство".encode(encoding, "backslashreplace") + b" > genus > species. Open" in sys.stdout.buffer.getvalue()
    )


@pytest.mark.extra
def test_without_a_c_compiler_the_network_runs_uncompiled_and_says_so(tmp_path):
    variables = dict(CXX=tmp_path / "absent", TORCHINDUCTOR_CACHE_DIR=tmp_path / "inductor")
    output = tool("train.py", TOY, "--no-validate", "--cfg-options", "compile=True", **variables)
    assert "runs uncompiled" in output and "C++ compiler" in output and "Traceback" not in output


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a card that cannot compute")
def test_a_card_that_cannot_compute_is_passed_over_unless_it_is_asked_for(run, monkeypatch, capsys):
    monkeypatch.delenv("HIERMATCH_DEVICE")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # every kernel then fails
    with pytest.warns(Notice, match="Running on the CPU instead"):
        assert hiermatch_mm.Predictor(FIXTURES / "model_v1").device.type == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: sys._getframe(1).f_globals["__name__"].startswith("hier"))
    with pytest.warns(Notice, match="Running on the CPU instead"):
        assert run(options={"gpu": dict(compile=True, resident=True)})["iter"] == 12

    hiermatch("train", TOY, "--device", "cpu")
    assert "notice" not in capsys.readouterr().err
    for device, message in (("cuda", "cannot compute on cuda"), ("gpu", "There is no device 'gpu'")):
        hiermatch("predict", FIXTURES / "model_v1", ".", "--out", "x.csv", "--device", device, code=1)
        assert message in capsys.readouterr().err


@pytest.mark.extra
@linux_only
def test_a_gloo_side_group_that_cannot_connect_names_the_remedy(monkeypatch):
    def join_as_nccl_would(backend, timeout):
        real("gloo", timeout=timeout)
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "absent0")

    real, place = dist.init_process_group, dict(RANK=0, LOCAL_RANK=0, WORLD_SIZE=1, MASTER_PORT=free_port())
    for name, value in (place | dict(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(dist, "init_process_group", join_as_nccl_would)
    try:
        with pytest.raises(HierMatchError, match="set GLOO_SOCKET_IFNAME"):
            distributed.start(toy_config({"launcher": "pytorch", "env_cfg.dist_cfg.backend": "nccl", "device": "cpu"}))
    finally:
        distributed.stop()
