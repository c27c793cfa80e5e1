"""The report of a work folder or a model folder."""

from pathlib import Path

from hiermatch_mm.apis.model_folder import ModelFolder, open_model
from hiermatch_mm.engine.history import read_history
from hiermatch_mm.engine.work_folder import WorkFolder
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json, write_text


def report(run: str | Path, out: str | Path) -> None:
    """Write one HTML page from what the run saved. Neither the dataset nor the network is needed."""
    from hiermatch_mm.reports.page import render

    model = ModelFolder(run)
    require(model.path.is_dir(), f"{run} is not a work folder or a model folder.")
    _, checkpoint = open_model(model.path)
    folder = model if model.description.exists() else WorkFolder(model.path)
    metrics = read_json(folder.metrics) if folder.metrics.exists() else {}
    # A resumed run may have found a better checkpoint since these were written.
    current = metrics.get("checkpoint_iter") == checkpoint["meta"]["iter"]
    mistakes = read_json(folder.mistakes) if current and folder.mistakes.exists() else []
    page = render(
        model.path.resolve().name, checkpoint, metrics if current else {}, read_history(folder.history), mistakes
    )
    write_text(Path(out), page)
