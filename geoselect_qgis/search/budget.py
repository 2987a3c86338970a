"""A limit on fits or time, and the estimate of the time left."""

import time
from dataclasses import dataclass, field, replace

from ..core.progress import Event, Progress

ANNOUNCED_AT = (0.08, 0.25, 0.5, 0.75)
WORTH_ANNOUNCING = 10  # seconds


@dataclass(frozen=True)
class Budget:
    fits: int | None = None
    minutes: float | None = None
    start: float = field(default_factory=time.monotonic)

    @property
    def limited(self) -> bool:
        return self.fits is not None or self.minutes is not None

    @property
    def out_of_time(self) -> bool:
        return self.minutes is not None and time.monotonic() - self.start > 60 * self.minutes

    def allows(self, done: int, trained: int, more: int) -> bool:
        """Whether `more` fits can follow `done`. The `trained` of those that were not resumed set the pace."""
        if self.fits is not None and done + more > self.fits:
            return False
        elapsed = time.monotonic() - self.start
        return self.minutes is None or not trained or elapsed * (1 + more / trained) <= 60 * self.minutes


def announcing_time_left(progress: Progress) -> Progress:
    """Logs an estimate a few times, from the pace of the bar since the last one."""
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
