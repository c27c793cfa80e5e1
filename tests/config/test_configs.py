from pathlib import Path

import pytest
import torch

from hiermatch_mm.apis import train
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.registry import MODELS
from tests.support.cifar import write_cifar
from tests.support.parts import tree
from tests.support.runs import load

SHIPPED = sorted(
    str(path.relative_to(CONFIGS)) for path in CONFIGS.rglob("*.py") if not {"_base_", "examples"} & set(path.parts)
)
CIFAR = [name for name in SHIPPED if "cifar100" in name and "frozen" not in name]
PAPER = CONFIGS / "hiermatch" / "fixmatch_wrn28-8_cifar100.py"


@pytest.mark.parametrize("name", [name for name in SHIPPED if "recipes" in name and "frozen" not in name])
def test_every_recipe_builds(name):
    cfg = load_config(CONFIGS / name)
    facts = dict(hierarchy=tree(2, 2), image_shape=(3, 28, 28), data_preprocessor=cfg.data_preprocessor)
    assert len(MODELS.build(cfg.model, default_args=facts).eval()(torch.zeros(1, 3, 28, 28))) == 2


def test_the_frozen_cifar_config_runs(tmp_path):
    write_cifar(tmp_path / "data" / "cifar100")
    options = {"dataset.image_size": 14, "model.encoders.0.pretrained": False, "split.budget": (100, 0)}
    cfg = load_config(CONFIGS / "hiermatch_plus" / "frozen_dinov2_cifar100.py", options | {"work_dir": "run"})
    assert "only one" in train(cfg)["no_score"]


@pytest.mark.parametrize("name", CIFAR)
def test_every_cifar_config_takes_a_step(name, tmp_path, capsys):
    write_cifar(tmp_path / "data" / "cifar100")
    cfg = load_config(CONFIGS / name, {"train_cfg.max_iters": 1, "train_dataloader.batch_size": 1, "work_dir": "run"})
    assert cfg.randomness.seed is not None
    cfg.split.update(budget=[min(count, 100) for count in cfg.split.budget], val_size=0)
    if "imbalance" in cfg.dataset:
        cfg.split.budget = (1.0, 0.0)[: len(cfg.split.budget)]
    if "frozen_start" in cfg.default_hooks:
        cfg.model.backbone.update(pretrained=False, depth=1)
    train(cfg, validate=False)
    sizes = [len(names) for names in load("run/iter_1.pth")["meta"]["hierarchy"]["names"]]
    assert sizes == [8, 20, 100][-len(cfg.split.budget) :]
    Path("run/iter_1.pth").unlink()
    if advice := cfg.default_hooks.get("cpu_advice"):
        assert (CONFIGS.parent / advice.cpu_config).is_file()
        assert "full run of 1 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_cfg.max_iter": 5}, "no option 'train_cfg.max_iter'. Did you mean 'max_iters'"),
        ({"traincfg.max_iters": 5}, "Did you mean 'train_cfg.max_iters'"),
        ({"max_iters": 5}, "Did you mean 'train_cfg.max_iters'"),
        ({"train_cfg.max_iters.x": 5}, "no option"),
        ({"train_dataloader.batchsize": 5}, "Did you mean 'batch_size'"),
        ({"train_dataloader.sampler.perlevel": True}, "Did you mean 'per_level'"),
        ({"randomness.sed": 5}, "Did you mean 'seed'"),
        ({"default_hooks.checkpont.interval": 5}, "Did you mean 'checkpoint'"),
        ({"default_hooks.checkpont": None}, "Did you mean 'checkpoint'"),
        ({"default_hooks.checkpoint.intervall": 5}, "Did you mean 'interval'"),
        ({"env_cfg.dist_cfg.timout": 5}, "Did you mean 'timeout'"),
        ({"optim_wrapper.optimizer.momentun": 0.5}, "Did you mean 'momentum'"),
        ({"optim_wrapper.paramwise_cfg.norm_decay": 0}, "Did you mean 'norm_decay_mult'"),
        ({"data_preprocessor.weak.0.pading": 2}, "Did you mean 'padding'"),
        ({"data_preprocessor.weak.7.padding": 2}, "no option"),
        ({"model.algorithm.treshold": 0.5}, "Did you mean 'threshold'"),
        ({"model.algorithm.type": "FixMach"}, "Did you mean 'FixMatch'"),
        ({"model.backbone.type": "mmpretrain.ResNet_CIFR"}, "Did you mean 'mmpretrain.ResNet_CIFAR'"),
        ({"model.backbone": dict(_delete_=True, type="mmpretrain.ResNet_CIFAR", dept=18)}, "Did you mean 'depth'"),
        ({"optim_wrapper.optimizer.type": "SDG"}, "Did you mean 'SGD'"),
        ({"dataset.type": "cifar100"}, "Did you mean 'CIFAR100'"),
        ({"train_cfg.max_iters": "many"}, "must be a whole number, not 'many'"),
        ({"model.data_preprocessor.mean": [1]}, "at the top level"),
        ({"model.algorithm.threshold": float("nan")}, "threshold must be a finite number"),
        ({"train_cfg.max_iters": True}, "must be a whole number, not True"),
        ({"data_preprocessor.mean": (1, "2")}, r"mean\.1 must be a number, not '2'"),
        ({"data_preprocessor.mean": "12"}, "mean must be a list, not '12'"),
        ({"log_level": "info"}, "must be 'DEBUG', 'INFO', 'WARNING' or 'ERROR', not 'info'"),
        ({"model.amp": "no"}, "must be True or False"),
        ({"optim_wrapper.optimizer.lr": "0,1"}, "must be a number"),
    ],
)
def test_a_mistake_gets_the_nearest_match(options, message):
    with pytest.raises(HierMatchError, match=message):
        load_config(PAPER, options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"_base_ = '{PAPER}'\ntrain_cfgs = dict(max_iters=1)", "Did you mean 'train_cfg'"),
        (f"_base_ = '{PAPER}'\ntrain_cfg = dict(max_iter=1)", "Did you mean 'max_iters'"),
        (f"_base_ = '{PAPER}'\nx = y", r"mine.py, line 2: NameError"),
        ("_base_ = 'configs/demo/fashion_mnst.py'", "Did you mean configs/demo/fashion_mnist.py"),
        ("model = dict(", "SyntaxError"),
        ("x = 1", "has no 'model'"),
    ],
)
def test_a_mistake_in_a_file(text, message):
    Path("mine.py").write_text(text)
    with pytest.raises(HierMatchError, match=message):
        load_config("mine.py")


def test_shipped_configs_are_found_and_inherited_from_anywhere():
    assert load_config("configs/demo/fashion_mnist.py").dataset.type == "FashionMNISTSubset"
    Path("mine.py").write_text('_base_ = "{{$HIERMATCH_CONFIGS:}}/demo/fashion_mnist.py"')
    assert load_config("mine.py").dataset.type == "FashionMNISTSubset"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_cfg.max_iters": 0}, "at least 1"),
        ({"train_dataloader.batch_size": 0}, "at least 1"),
        ({"optim_wrapper.optimizer.lr": -1}, "optim_wrapper cannot be built"),
        ({"optim_wrapper.paramwise_cfg.custom_keys.bakbone.lr_mult": 0.1}, "Did you mean 'backbone'"),
        (
            {"model.backbone": dict(type="mmpretrain.ResNet_CIFAR", depth=18, in_channels=1)},
            r"cannot take inputs of shape \(3, 8, 8\)",
        ),
        ({"param_scheduler": [dict(type="ReduceOnPlateauLR", by_epoch=True)]}, "cannot be resumed"),
        ({"default_hooks.checkpoint.save_best": "top_1"}, "Did you mean 'top1'"),
    ],
)
def test_a_value_that_cannot_work(run, options, message):
    with pytest.raises(HierMatchError, match=message):
        run(options=options)
