"""How long a stage may train."""

import time
from dataclasses import dataclass, field


@dataclass
class Budget:
    """Either a number of steps, which is repeatable, or a deadline on `time.monotonic`."""

    steps: int | None
    deadline: float
    start: float = field(default_factory=time.monotonic)

    def share(self, fraction: float, steps: int | None = None) -> "Budget":
        """A budget that starts now with a fraction of the time left; `steps` replaces a number of steps."""
        now = time.monotonic()
        counted = self.steps if self.steps is None or steps is None else steps
        return Budget(counted, now + fraction * (self.deadline - now), now)

    def after(self, seconds: float) -> "Budget":
        """As if it had started so many seconds earlier."""
        return Budget(self.steps, self.deadline - seconds, self.start - seconds)

    def progress(self, step: int) -> float:
        """From 0 to 1."""
        if self.steps is not None:
            return min(step / max(self.steps, 1), 1.0)
        return min((time.monotonic() - self.start) / max(self.deadline - self.start, 1e-9), 1.0)
