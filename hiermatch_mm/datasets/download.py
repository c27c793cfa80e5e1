"""Checked downloads."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import atomic_write


def download(url: str, path: Path, md5: str | None = None) -> None:
    """Fetch a file with a progress bar. It appears at `path` only if it is whole, and has that checksum."""
    digest = hashlib.md5(usedforsecurity=False)
    progress = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
    with atomic_write(path) as file:
        try:
            with urlopen(url, timeout=30) as response, progress:
                task = progress.add_task(path.name, total=int(response.headers.get("Content-Length", 0)) or None)
                while chunk := response.read(1 << 18):
                    file.write(chunk)
                    digest.update(chunk)
                    progress.advance(task, len(chunk))
        except (OSError, HTTPException) as error:
            raise HierMatchError(str(getattr(error, "reason", error))) from error
        require(
            not response.headers.get("Content-Length") or file.tell() == int(response.headers["Content-Length"]),
            "the download was cut short",
        )
        require(md5 in (None, digest.hexdigest()), f"the download's checksum is {digest.hexdigest()}, not {md5}.")
