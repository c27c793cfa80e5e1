"""Registries of the parts that configs name. Each is a child of mmengine's."""

from mmengine import registry as root
from mmengine.registry import Registry

SCOPE = "hiermatch_mm"


def _child(parent: Registry, *packages: str) -> Registry:
    return Registry(parent.name, parent=parent, scope=SCOPE, locations=[f"{SCOPE}.{name}" for name in packages])


DATASETS = _child(root.DATASETS, "datasets")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "datasets")
FUNCTIONS = _child(root.FUNCTIONS, "datasets")
TRANSFORMS = _child(root.TRANSFORMS, "augment")

MODELS = _child(root.MODELS, "models", "algorithms")
MODEL_WRAPPERS = _child(root.MODEL_WRAPPERS)

METRICS = _child(root.METRICS, "engine")
EVALUATOR = _child(root.EVALUATOR, "engine")

RUNNERS = _child(root.RUNNERS, "engine")
LOOPS = _child(root.LOOPS, "engine")
HOOKS = _child(root.HOOKS, "engine")
OPTIMIZERS = _child(root.OPTIMIZERS, "optim")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS)
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "optim")
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS, "optim")
WEIGHT_INITIALIZERS = _child(root.WEIGHT_INITIALIZERS)

VISUALIZERS = _child(root.VISUALIZERS)
VISBACKENDS = _child(root.VISBACKENDS)
