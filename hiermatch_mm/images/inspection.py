"""Opens every image of a catalogue, so that a bad one is found before training."""

import os
from dataclasses import replace

import numpy as np

from hiermatch_mm.cache import Cache, file_version
from hiermatch_mm.images.decode import BadImageError
from hiermatch_mm.images.grouping import Grouping, group_photos
from hiermatch_mm.images.signatures import SIGNATURE, signature_of
from hiermatch_mm.labels.catalogue import Catalogue
from hiermatch_mm.progress import announce, prefetched, progress_bar

_CHUNK, _EXAMPLES = 64, 3
_MISSING = "the file is missing"


def inspect_images(catalogue: Catalogue, find_groups: bool = True) -> tuple[Catalogue, Grouping, list[str]]:
    """Return the images that can be read, their groups, and messages about the others."""
    signatures, causes = _signatures(catalogue.images)
    missing = [index for index in sorted(causes) if causes[index] == _MISSING]

    def where(index: int) -> str:
        return ": ".join(filter(None, (catalogue.place(index), catalogue.images[index])))

    is_summed = len(missing) > _EXAMPLES
    bad = [f"{where(index)}: {cause}." for index, cause in sorted(causes.items()) if cause != _MISSING or not is_summed]
    if is_summed:
        bad.append(f"{len(missing):,} files are missing, such as {'; '.join(map(where, missing[:_EXAMPLES]))}.")
    if causes:
        rows = np.setdiff1d(np.arange(len(signatures)), list(causes))
        catalogue, signatures = catalogue.take(rows), signatures[rows]
    if find_groups:
        return catalogue, group_photos(catalogue, signatures), bad
    given = group_photos(catalogue, None)
    return catalogue, replace(given, provenance=replace(given.provenance, contents=signatures["content"].copy())), bad


def readable(catalogue: Catalogue, skip_bad_images: bool, find_groups: bool = True) -> tuple[Catalogue, Grouping]:
    """Raise all of a catalogue's errors, or return it without the images that were to be skipped."""
    for account in catalogue.accounts if os.environ.get("RANK", "0") == "0" else ():
        announce(account.describe())
    catalogue, grouping, bad = inspect_images(catalogue, find_groups)
    problems = catalogue.problems
    if not skip_bad_images:
        problems.errors += bad
    advice = "To go on without unreadable images, add --skip-bad-images (in a config, dataset.skip_bad_images=True)."
    problems.raise_errors(advice if bad and not skip_bad_images else "")
    problems.notices += [f"Skipped {message}" for message in bad]
    return catalogue, grouping


def _signatures(images: list[str]) -> tuple[np.ndarray, dict[int, str]]:
    """Also returns why each image that has none cannot be read. Files that passed before are not opened again."""
    signatures, bad, unseen = np.zeros(len(images), SIGNATURE), dict[int, str](), list[tuple[int, bytes]]()
    as_bytes = signatures.view(f"V{SIGNATURE.itemsize}")

    def read(chunk: list[tuple[int, bytes]]) -> None:
        for index, _ in chunk:
            try:
                as_bytes[index] = signature_of(images[index])
            except BadImageError as error:
                bad[index] = error.cause

    with Cache.open("signatures-1") as cache:
        for index, image in enumerate(images):
            try:
                version = file_version(image, os.stat(image))
            except (OSError, ValueError) as error:
                missing = isinstance(error, FileNotFoundError | NotADirectoryError | ValueError)
                bad[index] = _MISSING if missing else f"cannot be read ({error})"
                continue
            if known := cache.get(version):
                as_bytes[index] = known
            else:
                unseen.append((index, version))
        chunks = (unseen[start : start + _CHUNK] for start in range(0, len(unseen), _CHUNK))
        with progress_bar("Checking images", len(unseen)) as advance:
            for chunk, _ in prefetched(read, chunks):
                cache.put((version, as_bytes[index].tobytes()) for index, version in chunk if index not in bad)
                advance(len(chunk))
    return signatures, bad
