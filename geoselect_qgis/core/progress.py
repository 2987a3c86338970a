"""The one channel for progress, messages and cancelling."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import ClassVar, Literal, TypeVar

from .errors import CancelledError

Item = TypeVar("Item")
Event = tuple[Literal["progress"], float] | tuple[Literal["info", "warning"], str]


@dataclass(frozen=True)
class Progress:
    """A stretch of the progress bar. The callback returns False to cancel."""

    stays_behind: ClassVar[bool] = True  # when the engine runs in another interpreter
    callback: Callable[[Event], bool] = lambda event: True
    start: float = 0.0
    end: float = 1.0

    def update(self, fraction: float) -> None:
        """Move the bar to this share of the stretch. Like every report, it raises CancelledError on Cancel."""
        self._send(("progress", self._at(fraction)))

    def goes_on(self, fraction: float) -> bool:
        """Like `update`, for callbacks from C, which no exception may cross."""
        return self.callback(("progress", self._at(fraction)))

    def info(self, text: str) -> None:
        """Add a line to the log."""
        self._send(("info", text))

    def warn(self, text: str) -> None:
        """Add a warning to the log."""
        self._send(("warning", text))

    def part(self, start: float, end: float) -> "Progress":
        """The stretch between these two shares of this one."""
        return Progress(self.callback, self._at(start), self._at(end))

    def stages(self, **weights: float) -> dict[str, "Progress"]:
        """Consecutive stretches by name, each as long as its share of the weights."""
        ends = [0, *accumulate(weights.values())]
        return {name: self.part(ends[i] / ends[-1], ends[i + 1] / ends[-1]) for i, name in enumerate(weights)}

    @property
    def still(self) -> "Progress":
        """For a step that must heed Cancel, and is too short or too open-ended to move the bar."""
        return self.part(0, 0)

    @property
    def quiet(self) -> "Progress":
        """The same stretch, for a step whose account of itself would only puzzle. Its warnings still show."""
        return replace(self, callback=lambda event: event[0] == "info" or self.callback(event))

    def each(self, items: Collection[Item]) -> Iterator[tuple[Item, "Progress"]]:
        """Give each item an equal stretch, moving the bar and checking for cancel between them."""
        for index, item in enumerate(items):
            self.update(index / len(items))
            yield item, self.part(index / len(items), (index + 1) / len(items))

    def _at(self, fraction: float) -> float:
        return self.start + (self.end - self.start) * fraction

    def _send(self, event: Event) -> None:
        if not self.callback(event):
            raise CancelledError


SILENT = Progress()
