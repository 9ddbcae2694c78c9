"""Finds the language of files whose user has not named it."""

import itertools
from collections.abc import Callable, Collection, Sequence

from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.input_file import InputFile
from dempt_jax.reporting import log, muted
from dempt_jax.text.detection import Guess, detect_source
from dempt_jax.text.languages import language_name
from dempt_jax.translation.file_job import FileJob


def source_language(
    open_files: Callable[[], Sequence[InputFile]], target: str | None, expected: Collection[str]
) -> Guess:
    """Returns the language that one of the files states, or else detects it."""
    with muted():  # The files are opened again in their language, and give their warnings then.
        files = open_files()
        if stated := next(filter(None, (file.stated_language for file in files)), None):
            return Guess(stated, 1.0)
        sentences = itertools.chain.from_iterable(file.sentences() for file in files)
        return detect_source(sentences, target, expected)


def language_of_input(
    name: str, side: Side, expected: Collection[str], include: Sequence[str] = ()
) -> str:
    """Returns the language of a job's file or folder, and logs it."""
    guess = source_language(lambda: FileJob.inputs(name, side, include), side.target_lang, expected)
    found = language_name(guess.language)
    if guess.language == side.target_lang:
        log.warning(f"The input is in {found} already, and stays as it is.")
    elif guess.is_sure:
        log.info(f"The input is in {found}.")
    else:
        log.info(f"The input is short, and is taken for {found}. --source-lang names another.")
    return guess.language
