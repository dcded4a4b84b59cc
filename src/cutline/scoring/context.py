"""What the two systems of a comparison were scored on, and how they differ."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ComparisonContext:
    """Files of predictions record no split, decoding or settings, so for them only `dataset` is set."""

    dataset: str  # The data set's name, or the name of the file of references.
    split: str | None = None
    decodings: tuple[str, str] | None = None  # A's and B's.
    differences: dict[str, tuple[str, str]] = field(default_factory=dict)  # A's and B's value, by setting.

    def describe(self) -> str:
        if not self.decodings:
            return f"Scored against {self.dataset}."
        a, b = self.decodings
        decoding = a if a == b else f"{a} for A and {b} for B"
        return f"Scored on the {self.split} split of {self.dataset}, with the decoding {decoding}."
