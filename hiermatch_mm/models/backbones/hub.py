"""The files of a published model, from the Hugging Face hub or a local folder."""

import os
from contextlib import suppress
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, first_line
from hiermatch_mm.progress import announce

TIMM_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
PINNED = {
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "timm/ViT-B-16-SigLIP2": "eee10eff6dd8cabae2d7f379d4e8cfcd352030aa",
}
"""The commits of the default encoders, so that every machine fits the same model."""
_WORTH_A_WORD = 10**6


def model_file(source: str | Path, *names: str, any_will_do: bool = True) -> Path | None:
    """Return the first of these files that a repository, or a folder given as a `Path`, has.

    A file that was downloaded before needs no connection. Otherwise its size is announced first.

    Args:
        any_will_do: Take a later file that is at hand, without asking whether the repository has an earlier one.
    """
    if isinstance(source, Path):
        return next((source / name for name in names if (source / name).is_file()), None)
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    revision = PINNED.get(source)
    cached = {name: hub.try_to_load_from_cache(source, name, revision=revision) for name in names}
    at_hand = next((Path(found) for found in cached.values() if isinstance(found, str)), None)
    try:
        for name, found in cached.items():
            if isinstance(found, str) or (at_hand and any_will_do):
                return at_hand
            if found is None:  # or else the cache knows that there is no such file
                _announce(source, name, revision)
                try:
                    return Path(hub.hf_hub_download(source, name, revision=revision))
                except EntryNotFoundError as error:
                    if isinstance(error, LocalEntryNotFoundError):  # the hub was not reached
                        raise
    except Exception as error:  # the hub's client passes on those of its HTTP library, which varies by release
        if at_hand:
            return at_hand
        raise HierMatchError(
            f"Cannot download {source} ({first_line(error)[:200]}). Check its name and the connection to "
            "huggingface.co, or give a local copy with --backbone or --weights."
        ) from error
    return None


def revision_of(file: Path | str | None) -> str | None:
    """Return the commit that a file in the hub's cache is of."""
    parts = Path(file or "").parts
    return parts[parts.index("snapshots") + 1] if "snapshots" in parts[:-2] else None


def _announce(source: str, name: str, revision: str | None) -> None:
    import huggingface_hub as hub

    with suppress(Exception):  # the download itself tries again, and reports what is wrong
        size = hub.get_hf_file_metadata(hub.hf_hub_url(source, name, revision=revision)).size or 0
        if size >= _WORTH_A_WORD and os.environ.get("RANK", "0") == "0":
            announce(f"Downloading {size / 1e6:,.0f} MB, once: {name} of {source}, from huggingface.co.")
