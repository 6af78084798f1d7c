"""Words dcv's own advice for its reader: flags for a study that the command line ran."""

from dcv.results.record import Note, Record, short_names

# A note is stored as whole sentences, so its phrases are exchanged when it is shown.
_ON_THE_COMMAND_LINE = {
    "as cv=5 does in dcv.evaluate": "as --folds does",
    "pass time or groups": "pass --time or --groups",
    "pass groups that keep": "pass as --groups a column that keeps",
    "pass that column as groups": "pass that column as --groups",
    "a number as cv": "--folds",
    "the odd splits in scores": "the odd splits in the report's plots",
    ", or blocks in dcv.bootstrap_predictions,": "",
    "stratify=True": "--stratify",
    "use repeats=": "use --repeats ",
}
_ABOUT_PARAMETERS = ("edge_of_grid", "idle_parameter")


def advice_for(record: Record, text: str) -> str:
    """Name flags instead of Python's arguments, if the command line ran the study."""
    if record.remarks:
        for python, flag in _ON_THE_COMMAND_LINE.items():
            text = text.replace(python, flag)
    return text


def with_short_names(record: Record, code: str, message: str) -> str:
    """Name the parameters in a note as the candidates' names do, without their steps."""
    if code in _ABOUT_PARAMETERS:
        for key, name in short_names(record.params).items():
            message = message.replace(key, name)
    return message


def reworded(record: Record, note: Note) -> Note:
    """Word a note for the command line, if that ran the study. Errors and warnings are quoted."""
    if not record.remarks or note.traceback or note.code == "warning":
        return note
    message = with_short_names(record, note.code, advice_for(record, note.message))
    return note._replace(message=message)
