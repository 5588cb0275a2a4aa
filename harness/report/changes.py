"""What changed between two runs, in sentences."""

from harness.domain.changes import Change


def change_sentence(change: Change) -> str:
    return f"{change.kind}: {change.id or change.old_id}, from {change.was} to {change.now}."
