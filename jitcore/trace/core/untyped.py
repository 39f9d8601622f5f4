"""For modules whose annotations do not yet say which traced values they take."""

from typing import Any

Traced = Any
