"""The limit on the work of one solve."""


class Budget:
    """Counts passes over the model, of whatever kind, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.limit, self.spent, self.exceeded = limit, 0, False

    def spend(self) -> bool:
        """Count one more sweep, if one is left."""
        self.exceeded = self.spent == self.limit
        self.spent += not self.exceeded
        return not self.exceeded
