"""A limit on fits or time, and the estimate of the time left."""

import math
import time
from dataclasses import dataclass, field, replace

from ..core.errors import InputError
from ..core.progress import Event, Progress

ANNOUNCED_AT = (0.08, 0.25, 0.5, 0.75)
WORTH_ANNOUNCING = 10  # seconds


@dataclass(frozen=True)
class Budget:
    """The most fits and minutes that a search may take. None is no limit."""

    fits: int | None = None
    minutes: float | None = None
    start: float = field(default_factory=time.monotonic)

    @property
    def limited(self) -> bool:
        """Whether it has any limit."""
        return self.fits is not None or self.minutes is not None

    @property
    def seconds_left(self) -> float:
        """Infinite without a limit on time."""
        return math.inf if self.minutes is None else 60 * self.minutes - (time.monotonic() - self.start)

    def require(self, fits: int) -> None:
        """Raise InputError unless it allows the least number of fits from which a score can be made."""
        if self.fits is not None and fits > self.fits:
            raise InputError(f"A budget of {self.fits} fits is too small, as an honest score here takes {fits}.")

    def allows(self, done: int, trained: int, more: int) -> bool:
        """Whether `more` fits can follow `done`. The `trained` of those that were not resumed set the pace."""
        if self.fits is not None and done + more > self.fits:
            return False
        elapsed = time.monotonic() - self.start
        return self.minutes is None or not trained or elapsed * (1 + more / trained) <= 60 * self.minutes

    def largest_batch(self, done: int, trained: int, most: int, reserved: int) -> int:
        """How many fits to make at once, from 1 to `most`, so that `reserved` more can follow. See `allows`."""
        if self.minutes is not None:
            # The pace is unknown at first, so no batch is larger than all those before it.
            most = min(most, trained)
        return next((size for size in range(most, 1, -1) if self.allows(done, trained, size + reserved)), 1)


def announcing_time_left(progress: Progress) -> Progress:
    """The same progress, which also logs the time left a few times, from the pace of the bar since it last did."""
    waiting = list(ANNOUNCED_AT)
    last_done = 0.0
    last_time = time.monotonic()

    def callback(event: Event) -> bool:
        nonlocal last_done, last_time
        if event[0] == "progress" and waiting and progress.end > progress.start:
            done = (event[1] - progress.start) / (progress.end - progress.start)
            now = time.monotonic()
            if done >= waiting[0]:
                waiting[:] = [share for share in waiting if share > done]
                left = (now - last_time) / (done - last_done) * (1 - done)
                last_done, last_time = done, now
                if left > WORTH_ANNOUNCING:
                    words = f"{left / 60:.0f} minutes" if left > 100 else f"{round(left, -1):.0f} seconds"
                    progress.callback(("info", f"About {words} left in the search."))
        return progress.callback(event)

    return replace(progress, callback=callback)
