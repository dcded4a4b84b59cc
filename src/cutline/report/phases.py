"""The report's table of training phases: the epoch that each one selected, and why."""

from typing import Any

from cutline.models.record import Record

PHASES = {"train": "Training", "finetune": "Fine-tuning", "reinforce": "Self-critical"}
# Equals `training.phase.ENOUGH_REFERENCES`, as a test checks; the report stage does not depend on that package.
MIN_RANKING_CAPTIONS = 1000


def summarize_phases(record: Record, caption_count: int) -> list[dict[str, Any]]:
    """`caption_count` is the number of captions in the model-selection split."""
    phases = []
    for phase, selected_epoch in record.kept.items():
        settings = record.settings[phase]
        epochs = {row["epoch"]: row for row in record.epochs if row["phase"] == phase}
        reason = explain_selection(settings["keep"], selected_epoch, max(epochs), caption_count)
        phases.append(
            {
                "name": PHASES[phase],
                "epochs": max(epochs),
                "max_epochs": settings["epochs"],
                "selected": epochs[selected_epoch],
                "reason": f"{reason} (keep: {settings['keep']})",
            }
        )
    return phases


def explain_selection(keep: str, selected_epoch: int, last_epoch: int, caption_count: int) -> str:
    if keep == "last":
        return "the last epoch"
    if keep == "loss":
        return "the lowest loss"
    if keep == "cider" or caption_count >= MIN_RANKING_CAPTIONS:
        return "the highest CIDEr"
    if selected_epoch == last_epoch:
        return f"the last epoch, as {caption_count:,} captions are too few to rank epochs"
    return "every later epoch had a clearly lower CIDEr than the initial model"
