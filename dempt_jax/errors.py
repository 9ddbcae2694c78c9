"""The error that is shown to users as a message, without a traceback."""


class DemptError(Exception):
    """Bad input, or a run that cannot go on. The message names the cause and the cure."""


def first_line(error: BaseException) -> str:
    """Returns the first line of a library's error, to quote in one of our messages."""
    return str(error).strip().partition("\n")[0]
