"""What a model on frozen encoders relies on, in a sentence."""

from collections.abc import Mapping
from typing import Any


def describe_evidence(meta: Mapping[str, Any]) -> str:
    evidence, encoders = meta["evidence"], [encoder["name"] for encoder in meta["model"]["encoders"]]
    shares = [f"{name} ({share:.0%})" for name, share in zip(encoders, evidence["encoders"], strict=True)]
    sentence = f"The head weighs {' and '.join(shares)}." if len(encoders) > 1 else f"The encoder is {encoders[0]}."
    if not meta["labels"]["training"]["labelled"][0]:
        return "With no labels, the model goes by the class names and by which images look alike."
    if evidence["names"] is None:
        return f"{sentence} Class names were not used."
    if evidence["names"] < 0.01:
        return f"{sentence} The class names did not agree with the labels, and count for nothing."
    return f"{sentence} The class names count with a weight of {evidence['names']:.2f}."
