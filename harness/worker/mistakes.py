"""Tells a mistake in the worker or in an adapter from an error that the framework raised."""

from __future__ import annotations

import dis
import os
import re
import sys
from types import TracebackType

from .adapter import FrameworkError

WORKER_FOLDER = os.path.dirname(os.path.realpath(__file__))
STANDARD_LIBRARY = os.path.dirname(os.__file__)
CALLERS_OF_USER_CODE = ("script.py", "user_code.py", "torch_modules.py")
"""An error in these files is about the user's function, such as the arguments that it takes."""
WRONG_CALL = re.compile(
    r"(unexpected|invalid) keyword argument|positional argument|is not (callable|iterable)"
    r"|takes (no|at|exactly) "
)
PLAIN_MISTAKES = (TypeError, ValueError, LookupError, ArithmeticError, StopIteration)


def own_mistake(error: BaseException, adapter_type: type) -> str | None:
    """Return the file and line at which our own code went wrong, or None if the error is not ours.

    A framework's native code has no frames, so its errors seem to come from the adapter's line too. The
    type of the error and the instruction that raised it tell the two apart.
    """
    if isinstance(error, (FrameworkError, OSError, MemoryError)):
        return None
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    callers = [each for each in entries if not _only_reports(each)]
    if not callers or not _is_ours(_file(callers[-1]), adapter_type):
        return None
    last = callers[-1]
    place = f"{os.path.basename(_file(last))}:{last.tb_lineno}"
    instruction = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    if last is not entries[-1] or isinstance(error, (AttributeError, NameError, ImportError, AssertionError)):
        return place
    if instruction == "RAISE_VARARGS":
        # An adapter passes on a failure of the framework by naming it as the cause.
        cause = error.__cause__
        return place if cause is None or own_mistake(cause, adapter_type) else None
    # A native property or iterator runs the framework's code as a call does.
    if re.search("CALL|CACHE|LOAD_ATTR|FOR_ITER", instruction):
        return place if isinstance(error, TypeError) and WRONG_CALL.search(str(error)) else None
    return place if isinstance(error, PLAIN_MISTAKES) else None


def _file(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def _only_reports(entry: TracebackType) -> bool:
    """Return whether a frame only reports its caller's mistake, as numpy and the standard library do."""
    module = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
    is_standard = _file(entry).startswith((STANDARD_LIBRARY, "<frozen")) and "-packages" not in _file(entry)
    return is_standard or module == "numpy" or entry.tb_frame.f_code.co_name == "__getattr__"


def _is_ours(file: str, adapter_type: type) -> bool:
    if not os.path.isabs(file):
        return False
    folder, name = os.path.split(os.path.realpath(file))
    if folder == WORKER_FOLDER:
        return name not in CALLERS_OF_USER_CODE
    return folder == os.path.dirname(os.path.realpath(str(sys.modules[adapter_type.__module__].__file__)))
