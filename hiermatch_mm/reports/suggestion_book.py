"""Photos to label, as a workbook for experts who work by e-mail."""

import io
from collections.abc import Iterable, Sequence

from openpyxl import Workbook
from openpyxl.drawing.image import Image
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation

from hiermatch_mm.images.decode import as_jpeg
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.spreadsheet import path_from
from hiermatch_mm.reports.workbook import text_cell
from hiermatch_mm.structures import Hierarchy
from hiermatch_mm.structures.hierarchy import placeholder

_WIDTHS = {"thumbnail": 34, "label": 52, "candidates": 62, "ask_about": 20, "image": 30}
_SHOWN, _STORED = 224, 448  # pixels: the rest is for zooming in


def write_suggestion_book(out: Output, hierarchy: Hierarchy, rows: Iterable[tuple[str, str, str, str]]) -> None:
    """Each row is a photo's path, its label so far, its likely classes, and whom to ask.

    The label is one cell with a whole path, so that choosing another species cannot leave the old family beside it.
    """
    book = Workbook()
    sheet, classes = book.active, book.create_sheet("classes")
    sheet.title, sheet.freeze_panes, classes.sheet_state = "photos", "A2", "hidden"
    sheet.append(list(_WIDTHS))
    for cell, width in zip(sheet[1], _WIDTHS.values(), strict=True):
        cell.font, sheet.column_dimensions[cell.column_letter].width = Font(bold=True), width
    for name in (names := _choices(hierarchy)):
        classes.append([text_cell(classes, name)])
    for number, (photo, *texts) in enumerate(rows, start=2):
        sheet.append([None, *(text_cell(sheet, text) for text in (*texts, path_from(out.path, photo)))])
        for column in "BCDE":
            sheet[f"{column}{number}"].alignment = Alignment(wrap_text=True, vertical="center")
        sheet[f"B{number}"].fill, sheet[f"B{number}"].number_format = PatternFill("solid", "FFF8DC"), "@"
        picture = Image(io.BytesIO(as_jpeg(photo, _STORED)))
        scale = _SHOWN / max(picture.width, picture.height)
        picture.width, picture.height = picture.width * scale, picture.height * scale
        sheet.row_dimensions[number].height = 0.75 * max(picture.height, 80) + 4  # in points
        sheet.add_image(picture, f"A{number}")
    # A name that the list lacks may still be typed.
    choices = DataValidation("list", f"classes!$A$1:$A${len(names)}", allow_blank=True, showErrorMessage=False)
    choices.add(f"B2:B{sheet.max_row}")
    sheet.add_data_validation(choices)
    with out.open() as file:
        book.save(file)


def _choices(hierarchy: Hierarchy) -> Sequence[str]:
    paths = {path[:depth] for path in hierarchy.given_paths() for depth in range(1, len(path) + 1)}
    return [" > ".join(path) for path in sorted(paths) if path[-1] != placeholder(hierarchy.levels[len(path) - 1])]
