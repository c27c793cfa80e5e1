"""Brings checkpoints of earlier releases into the form that today's models load."""

from hiermatch_mm.artifacts.checkpoint import Checkpoint


def migrate(checkpoint: Checkpoint) -> Checkpoint:
    """A frozen model of version 1 becomes an ordinary network, whose head normalises the features."""
    model = checkpoint["meta"]["model"]
    if not model.get("frozen"):
        return checkpoint
    weights = {}
    for name, value in checkpoint["state_dict"].items():
        if name.startswith(("classifier.head.", "classifier.centre")):
            name = name.replace("classifier.", "classifier.head.", 1)
        weights[name] = value
    model = model | {"head": {"type": "CentredHead", "head": model["head"]}}
    return checkpoint | {"meta": checkpoint["meta"] | {"model": model}, "state_dict": weights}
