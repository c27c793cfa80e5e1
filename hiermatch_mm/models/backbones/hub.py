"""The files of a published model, from the Hugging Face hub or a local folder."""

import os
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, first_line
from hiermatch_mm.progress import announce

TIMM_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_WORTH_A_WORD = 10**6


def model_file(source: str | Path, *names: str) -> Path | None:
    """Return the first of these files that a repository, or a folder given as a `Path`, has.

    A file that was downloaded before needs no connection. Otherwise its size is announced first.
    """
    if isinstance(source, Path):
        return next((source / name for name in names if (source / name).is_file()), None)
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    try:
        for name in names:
            if isinstance(found := hub.try_to_load_from_cache(source, name), str):
                return Path(found)
        for name in names:
            try:
                size = hub.get_hf_file_metadata(hub.hf_hub_url(source, name)).size or 0
            except EntryNotFoundError:
                continue
            if size >= _WORTH_A_WORD and os.environ.get("RANK", "0") == "0":
                announce(f"Downloading {size / 1e6:,.0f} MB, once: {name} of {source}, from huggingface.co.")
            return Path(hub.hf_hub_download(source, name))
    except Exception as error:  # the hub's client passes on those of its HTTP library, which varies by release
        raise HierMatchError(
            f"Cannot download {source} ({first_line(error)[:200]}). Check its name and the connection to "
            "huggingface.co, or give a local copy with --backbone or --weights."
        ) from error
    return None
