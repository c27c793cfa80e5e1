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


def follow(
    paths: Mapping[int, str], ids: Mapping[int, str], known: Collection[str], unusable: Collection[int] = ()
) -> dict[int, str | None]:
    """Return where each row's photo now is, or None if another has taken its place and it is nowhere else.

    Args:
        paths: Where the rows say that they are.
        ids: What they held. A row without one is taken to be about whatever its path holds.
        known: The photos that the other labels and folders name. A copy among those comes before one elsewhere.
        unusable: Rows that may be about a spare copy which was then deleted. They follow to another name only if
            labelled photos have been renamed too.
    """
    now = photo_ids(paths.values())
    wanted = {number: ids.get(number) or now.get(path, "") for number, path in paths.items()}
    in_place = {number for number, path in paths.items() if now.get(path) == wanted[number]}
    found: dict[int, str | None] = {number: paths[number] for number in in_place if paths[number] in known}
    if len(found) == len(paths):
        return found
    if not in_place and not any(wanted.values()):
        return dict(_moved_together(paths, known))
    taken, copies, are_renamed = set(found.values()), defaultdict(list), False
    sizes = {wanted[number].partition("_")[0] for number in paths.keys() - found.keys()}
    for path, photo_id in photo_ids(path for path in known if path not in taken and _size(path) in sizes).items():
        copies[photo_id].append(path)
    for number in sorted(paths.keys() - found.keys(), key=lambda number: (number in unusable, number)):
        path, others = paths[number], copies[wanted[number]]
        length, best = max(((_shared_end(path, other), other) for other in others), default=(0, None))
        if best and (length or are_renamed or number not in unusable):
            others.remove(best)
            found[number], are_renamed = best, are_renamed or not length
        else:
            found[number] = None if path in taken or (path in now and number not in in_place) else path
        taken.add(found[number])
    return found


def _moved_together(paths: Mapping[int, str], known: Collection[str]) -> Mapping[int, str]:
    """Cameras repeat the names of files and folders, so one change of the paths' start must find nearly all."""
    first, fitting = min(paths.values()), []
    for other in (other for other in known if os.path.basename(other) == os.path.basename(first)):
        if (length := _shared_end(first, other)) > 1:
            old, new = (path.rsplit(os.sep, length)[0] + os.sep for path in (first, other))
            moved = {number: new + path.removeprefix(old) for number, path in paths.items()}
            finds_most = 5 * sum(path in known for path in moved.values()) >= 4 * len(paths)
            if finds_most and not os.path.exists(os.path.dirname(first)):
                fitting.append((length, moved))
    fitting.sort(key=lambda pair: -pair[0])
    return fitting[0][1] if len(fitting) == 1 or (fitting and fitting[0][0] > fitting[1][0]) else paths


def _size(path: str) -> str:
    try:
        return str(os.path.getsize(path))
    except (OSError, ValueError):
        return "none"


def _shared_end(first: str, second: str) -> int:
    """Return how many of their last parts agree."""
    pairs = zip(reversed(first.split(os.sep)), reversed(second.split(os.sep)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
