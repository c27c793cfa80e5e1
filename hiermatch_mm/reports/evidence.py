"""What a model on frozen encoders relies on, in a sentence or two."""

from hiermatch_mm.artifacts.metadata import Metadata


def describe_evidence(meta: Metadata) -> str:
    assert meta.head is not None
    if not meta.labelled[0]:
        return "With no labels, the model goes by the class names and by which images look alike."
    head, encoders = meta.head, [encoder["name"] for encoder in meta.model["encoders"]]
    shares = [f"{name} ({share:.0%})" for name, share in zip(encoders, head.encoders, strict=True)]
    sentences = [f"The head weighs {' and '.join(shares)}." if len(encoders) > 1 else f"The encoder is {encoders[0]}."]
    if head.names is None:
        sentences.append("Class names were not used.")
    elif head.names < 0.02:
        sentences.append("The class names did not agree with the labels, and count for next to nothing.")
    else:
        sentences.append(f"The class names count with a weight of {head.names:.2f}.")
    if head.outliers > (meta.images - meta.labelled[0]) / 20:
        sentences.append(
            f"{head.outliers:,} unlabelled photos are unlike all labelled ones, and do not count for their classes."
        )
    return " ".join(sentences)
