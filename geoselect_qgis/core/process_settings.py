"""Settings of the whole process, which two runs on different threads may need at once.

Each would save what the other had set, and whichever ended last would put that back for all of QGIS.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class SharedSetting:
    """A setting of the whole process, as a context manager. The first to enter applies it, and the last undoes it."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting = setting
        self._applied = ExitStack()
        self._users = 0
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._applied.enter_context(self._setting())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._applied.close()


warnings_ignored = SharedSetting(lambda: warnings.catch_warnings(action="ignore"))
# Around a whole run, since scipy and scikit-learn also save and restore the filters, with no thought for threads.
warnings_restored = SharedSetting(warnings.catch_warnings)
