"""Performance counters for Python code, through pmud.

    with pmud.session(events="instructions,page-faults") as s:
        with s.phase("load"):
            load()
    frame = pandas.DataFrame(s.rows(by="phase", step="all"))

    with pmud.profile():
        solve()
"""

from ._connection import Error
from ._profile import Profile, profile
from ._rows import Process, Row, TimelineEntry
from ._session import Session, attach, mark, phase, session

__all__ = ["Error", "Process", "Profile", "Row", "Session", "TimelineEntry", "attach", "mark", "phase", "profile",
           "session"]
