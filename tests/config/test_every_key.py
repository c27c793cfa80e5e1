"""Every key of a config is used or refused."""

import copy
from pathlib import Path

import pytest
from mmengine.config import Config

from hiermatch_mm import apis
from hiermatch_mm.config import CONFIGS, check_config, load_config
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.engine.gpu import apply_gpu_settings
from hiermatch_mm.errors import HierMatchError
from tests.support.photos import quick_fit
from tests.support.runs import TOY, toy_config, toy_file

SHIPPED = sorted(
    str(path.relative_to(CONFIGS)) for path in CONFIGS.rglob("*.py") if not {"_base_", "examples"} & set(path.parts)
)
OPTIONAL = {
    "optim_wrapper.clip_grad": dict(max_norm=1),
    "compile": dict(dynamic=False),
    "model_wrapper_cfg": dict(broadcast_buffers=False),
    "custom_hooks": [dict(type="EmptyCacheHook")],
    "env_cfg.mp_cfg": dict(opencv_num_threads=0),
}


def sections(value, where=()):
    if isinstance(value, dict):
        yield where
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from sections(item, (*where, key))


@pytest.mark.parametrize("name", [*SHIPPED, "with optional sections"])
def test_a_made_up_key_is_refused_in_every_section(name):
    settings = (load_config(CONFIGS / name) if name in SHIPPED else toy_config(OPTIONAL)).to_dict()
    check_config(Config(copy.deepcopy(settings)))
    # custom_keys are the names of parameters, and are checked against the model: see the next test.
    places = [where for where in sections(settings) if "custom_keys" not in where]
    assert len(places) > (5 if "frozen" in str(name) else 20)
    for where in places:
        section = changed = copy.deepcopy(settings)
        for key in where:
            section = section[key]
        section["made_up"] = 1
        with pytest.raises(HierMatchError, match="made_up"):
            check_config(Config(changed))


@pytest.mark.parametrize("keys", [dict(made_up=dict(lr_mult=1)), dict(backbone=dict(made_up=1))])
def test_a_made_up_key_is_refused_in_custom_keys(run, keys):
    with pytest.raises(HierMatchError, match="made_up"):
        run(options={"optim_wrapper.paramwise_cfg.custom_keys": keys})


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("log_config = dict(interval=5)", "default_hooks.logger"),
        ("optimizer = dict(type='AdamW', lr=1)", "optim_wrapper.optimizer"),
        ("fp16 = dict(loss_scale=512)", "AmpOptimWrapper"),
        ("max_iters = 5", "train_cfg.max_iters"),
        ("epochs = 5  # epochs\nmodel = dict(backbone=dict(pools=1))", "name it '_epochs'"),
        ("rate = 0.5", "'rate' is not a setting"),  # the base has built its optimizer already
        ("_base_.rate = 0.5", "'rate' is not a setting"),
        ("optimizer = dict(type='SGD')\noptimizer['lr'] = 1\noptimizer.update(lr=2)", "optim_wrapper.optimizer"),
        ("rate = _base_.rate * 2", "'rate' is not a setting"),
    ],
)
def test_a_top_level_name_that_nothing_reads_is_refused(text, hint):
    Path("base.py").write_text(f"_base_ = {str(TOY)!r}\nrate = 0.2\noptim_wrapper = dict(optimizer=dict(lr=rate))\n")
    Path("mine.py").write_text(f"_base_ = 'base.py'\n{text}\n")
    with pytest.raises(HierMatchError, match=hint):
        load_config("mine.py")


def test_variables_that_are_read_work_and_the_saved_config_loads():
    Path("base.py").write_text(f"_base_ = {str(TOY)!r}\nsteps = 2\nsize = 3\nworkers = 0\n")
    Path("more.yaml").write_text("cpu:\n  amp: false\n")
    lines = [
        "_base_ = ['base.py', 'more.yaml']",
        "import math",
        "_note = 'for a hook of my own'",
        "optimizer = dict(lr=math.sqrt(0.04))",
        "optim_wrapper = dict(optimizer=optimizer)",
        "train_cfg = dict(max_iters={{_base_.steps}})",
        "train_dataloader = dict(batch_size=_base_.size, num_workers=_base_['workers'])",
        "data_preprocessor = dict(weak=[dict(type=name) for name in ['RandomFlip']])",
    ]
    Path("mine.py").write_text("\n".join(lines))
    assert apis.train(load_config("mine.py", {"work_dir": "run"}), validate=False)["iter"] == 2
    saved = load_config("run/mine.py")
    assert (saved.optim_wrapper.optimizer.lr, saved.train_dataloader.batch_size) == (0.2, 3) and saved["_note"]


def test_a_config_changed_from_python_is_checked_too():
    cfg = toy_config()
    cfg.fp16 = True
    with pytest.raises(HierMatchError, match="'fp16' is not a setting"):
        apis.train(cfg)


@pytest.mark.parametrize("chosen", [False, None])
def test_an_explicit_setting_wins_over_the_gpu_section(chosen):
    options = {"gpu": dict(compile=True, cudnn_benchmark=True)}
    cfg = toy_config(options | ({} if chosen is None else {"compile": chosen, "env_cfg.cudnn_benchmark": chosen}))
    apply_gpu_settings(cfg, load_data(cfg)[0], "cpu")
    assert bool(cfg.compile) == cfg.env_cfg.cudnn_benchmark == (chosen is None)


def test_custom_imports_work_as_an_option(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("optional_part.py").write_text("open('imported', 'w').close()")
    toy_config({"custom_imports.imports": ["optional_part"]})
    assert Path("imported").exists()


def test_settings_that_could_have_no_effect_are_refused(run):
    with pytest.raises(HierMatchError, match=r"Did you mean 'classifier\.backbone'"):
        run(options={"activation_checkpointing": "clasifier.backbone"})
    with pytest.raises(HierMatchError, match="Inherit from configs/recipes/frozen"):
        load_config(toy_file("frozen.py", model=dict(frozen=True)))
    with pytest.raises(HierMatchError, match="Use --out"):
        quick_fit(options={"work_dir": "elsewhere"})
