"""A decision belongs to a photo's content, and follows it to another name or folder."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile

from hiermatch_mm.cache import Cache, file_version
from hiermatch_mm.files import checksum


def photo_ids(paths: Iterable[str]) -> dict[str, str]:
    """Return the size and the start of the SHA-256 of each file that can be read, as in "48213_9f86d081884c7d65"."""
    found, new = {}, []
    with Cache.open("photo-ids-1") as cache:
        for path in paths:
            with suppress(OSError, ValueError):
                version = file_version(path, status := os.stat(path))
                if not (known := cache.get(version)):
                    new.append((version, known := f"{status.st_size}_{checksum(path)[:16]}".encode()))
                found[path] = known.decode()
        cache.put(new)
    return found


def follow(paths: Mapping[int, str], ids: Mapping[int, str], known: Collection[str]) -> dict[int, str | None]:
    """Return where each row's photo now is, or None if another has taken its place and it is nowhere else.

    Args:
        paths: Where the rows say that they are.
        ids: What they held. A row without one is taken to be about whatever its path holds.
        known: The photos that the other labels and folders name. A copy among those comes before one elsewhere.
    """
    now = photo_ids(paths.values())
    wanted = {number: ids.get(number) or now.get(path, "") for number, path in paths.items()}
    in_place = {number for number, path in paths.items() if now.get(path) == wanted[number]}
    found: dict[int, str | None] = {number: paths[number] for number in in_place if paths[number] in known}
    if len(found) == len(paths):
        return found
    taken = set(found.values())
    free = [path for path in known if path not in taken]
    sizes = {wanted[number].partition("_")[0] for number in paths.keys() - found.keys()}
    by_id, by_name = defaultdict(list), defaultdict(list)
    for path, photo_id in photo_ids(path for path in free if _size(path) in sizes).items():
        by_id[photo_id].append(path)
    for path in free:
        by_name[os.path.basename(path)].append(path)
    for number, path in ((number, path) for number, path in paths.items() if number not in found):
        others = by_id[wanted[number]] if wanted[number] else by_name[os.path.basename(path)]
        shared = {other: _shared_end(path, other) for other in others if other not in taken}
        best = [other for other, length in shared.items() if length == max(shared.values())]
        if wanted[number] and best:
            found[number] = min(best)
        elif len(best) == 1 and shared[best[0]] > 1:  # cameras repeat their names, so the folder must agree too
            found[number] = best[0]
        else:
            found[number] = None if path in now and number not in in_place else path
        taken.add(found[number])
    return found


def _size(path: str) -> str:
    try:
        return str(os.path.getsize(path))
    except (OSError, ValueError):
        return "none"


def _shared_end(first: str, second: str) -> int:
    """Return how many of their last parts agree."""
    pairs = zip(reversed(first.split(os.sep)), reversed(second.split(os.sep)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
