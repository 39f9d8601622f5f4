"""Shows when compiled code goes back to Python."""

import sys


def calls_of(function, *args):
    """The names of the Python functions that run during the call."""
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return names
