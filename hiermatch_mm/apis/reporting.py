"""The report of a work folder or a model folder."""

from collections.abc import Sequence
from pathlib import Path

from hiermatch_mm.apis.model import ModelOrPath, path_of
from hiermatch_mm.artifacts.history import read_history
from hiermatch_mm.artifacts.model_folder import ModelFolder, open_model
from hiermatch_mm.artifacts.privacy import without_thumbnails
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.mistakes import with_thumbnails


def report(
    run: ModelOrPath, out: str | Path, *, photos: str | Path | Sequence[str | Path] = (), overwrite: bool = False
) -> None:
    """Write one HTML page from what the run saved. Neither the dataset nor the network is needed.

    A model folder holds no photos. Those of its worst mistakes are looked for under the folders `photos`.
    """
    from hiermatch_mm.reports.page import render

    model, photos = ModelFolder(path_of(run)), [photos] if isinstance(photos, str | Path) else photos
    require(model.path.is_dir(), f"{model.path} is not a work folder or a model folder.")
    path, checkpoint = open_model(model.path)
    output = Output(Path(out), "report", model.read_with(path), overwrite).check()
    folder = model if model.description.exists() else WorkFolder(model.path)
    metrics = read_json(folder.metrics) if folder.metrics.exists() else {}
    # A resumed run may have found a better checkpoint since these were written.
    current = metrics.get("checkpoint_iter") == checkpoint["meta"]["iter"]
    mistakes = read_json(folder.mistakes) if current and folder.mistakes.exists() else []
    if inside := [above for above in output.path.resolve().parents if ModelFolder(above).holds_model()]:
        require(not photos, f"A model folder holds no photos. Choose an --out that is outside {inside[0]}.")
        mistakes = without_thumbnails(mistakes)
    elif photos:
        mistakes = with_thumbnails(mistakes, photos)
    history = read_history(folder.history)
    output.write(render(model.path.resolve().name, checkpoint, metrics if current else {}, history, mistakes))
