"""Opens every image of a catalogue, so that a bad one is found before training."""

import os

import numpy as np

from hiermatch_mm.cache import Cache
from hiermatch_mm.datasets.decode import BadImageError, read_image
from hiermatch_mm.datasets.file_images import file_version
from hiermatch_mm.labels.catalogue import Catalogue
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.progress import prefetched, progress_bar

_CHUNK = 64


def inspect_images(catalogue: Catalogue) -> dict[int, str]:
    """Return a message for each image that cannot be read. Files that passed before are not opened again.

    Links to one file from two parts are added to the catalogue's errors.
    """
    bad: dict[int, str] = {}
    unseen: list[tuple[int, bytes]] = []
    first_link: dict[tuple[int, int], int] = {}
    parts = catalogue.parts.tolist()
    with Cache.open("readable-images-1") as cache:
        for index, image in enumerate(catalogue.images):
            try:
                status = os.stat(image)
            except (OSError, ValueError) as error:
                missing = isinstance(error, FileNotFoundError | NotADirectoryError | ValueError)
                bad[index] = "the file is missing" if missing else f"cannot be read ({error})"
                continue
            other = first_link.setdefault((status.st_dev, status.st_ino), index) if status.st_ino else index
            if parts[other] != parts[index]:
                catalogue.problems.errors.append(
                    f"{image} in {PARTS[parts[index]]} is the same file as {catalogue.images[other]} in "
                    f"{PARTS[parts[other]]}, which would inflate the score."
                )
            if cache.get(version := file_version(image, status)) is None:
                unseen.append((index, version))

        def causes(chunk: list[tuple[int, bytes]]) -> dict[int, str]:
            found = {}
            for index, _ in chunk:
                try:
                    read_image(catalogue.images[index], (3, 8, 8))
                except BadImageError as error:
                    found[index] = error.cause
            return found

        chunks = (unseen[start : start + _CHUNK] for start in range(0, len(unseen), _CHUNK))
        with progress_bar("Checking images", len(unseen)) as advance:
            for chunk, found in prefetched(causes, chunks):
                bad |= found
                cache.put((version, b"") for index, version in chunk if index not in found)
                advance(len(chunk))
    return {
        index: ": ".join(filter(None, (catalogue.place(index), catalogue.images[index], bad[index]))) + "."
        for index in sorted(bad)
    }


def readable(catalogue: Catalogue, skip_bad_images: bool) -> Catalogue:
    """Raise all of a catalogue's errors, or return it without the images that were to be skipped."""
    bad, problems = inspect_images(catalogue), catalogue.problems
    if not skip_bad_images:
        problems.errors += bad.values()
    advice = "To go on without unreadable images, add --skip-bad-images (in a config, dataset.skip_bad_images=True)."
    problems.raise_errors(advice if bad and not skip_bad_images else "")
    problems.notices += [f"Skipped {message}" for message in bad.values()]
    return catalogue.take(np.setdiff1d(np.arange(len(catalogue.images)), list(bad))) if bad else catalogue
