"""What the contests find."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Sample:
    """One entrant's turn in one round."""

    cost: float  # in the row's unit; lower is better
    p50: float | None = None  # latency, in milliseconds
    p99: float | None = None


@dataclasses.dataclass(frozen=True)
class Row:
    """Our samples, beside a peer's from the same rounds or on their own."""

    work: str
    unit: str
    ours: list[Sample]
    peer: str = ""
    theirs: list[Sample] = dataclasses.field(default_factory=list)
    target: float | None = None  # at most this ratio; with no peer, at most this cost

    def scores(self) -> list[float]:
        """Ratios are taken within each round, since the machine's speed drifts between them."""
        if not self.peer:
            return [sample.cost for sample in self.ours]
        return [ours.cost / theirs.cost for ours, theirs in zip(self.ours, self.theirs)]
