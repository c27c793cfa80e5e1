"""What became of each label in a source: it was read as typed, changed by a rule, or left out for a reason."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    """`reason` follows a number of labels, as in "3 are a machine's guesses"."""

    kind: str
    reason: str = ""


AS_TYPED = Outcome("as_typed")


def changed(reason: str) -> Outcome:
    return Outcome("changed", reason)


def left_out(reason: str) -> Outcome:
    return Outcome("left_out", reason)


GUESSED = left_out("a machine's guess")


@dataclass(frozen=True)
class Account:
    """Labels with an error are not counted, since each of those is reported by its row."""

    source: str
    format: str
    levels: list[str] | None
    outcomes: Counter[Outcome]

    def describe(self) -> str:
        levels = f", with the levels {' > '.join(self.levels)}" if self.levels else ""
        total, as_typed = self.outcomes.total(), self.outcomes[AS_TYPED]
        lines = [f"{self.source} is read as {self.format}{levels}. Labels: {total:,}, of which {as_typed:,} as typed."]
        for (kind, reason), count in sorted(self.outcomes.items()):
            if count and reason:
                lines.append(f"  {count:,} {kind.replace('_', ' ')}: {reason}.")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        reasons = {
            wanted: {reason: count for (kind, reason), count in self.outcomes.items() if count and kind == wanted}
            for wanted in ("changed", "left_out")
        }
        return {"source": self.source, "format": self.format, "as_typed": self.outcomes[AS_TYPED], **reasons}
