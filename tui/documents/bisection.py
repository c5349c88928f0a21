"""The reply that doomed a trial, beside what a branch that passed said there."""

from __future__ import annotations

from passgrid.core.vocabulary.events import Bisection
from passgrid.tui.paragraphs import Fixed, Paragraph, paragraphs


def replies_side_by_side(result: Bisection) -> Fixed:
    instead = result.instead or "No branch that went live just there has passed."
    return Fixed(
        _column("This trial said", result.reply, instead, "fail"),
        _column("A branch that passed said", instead, result.reply, "pass"),
    )


def _column(title: str, text: str, other: str, colour: str) -> list[Paragraph]:
    """The lines that the other side lacks are coloured."""
    lines = paragraphs(text)
    shared = {paragraph.text for paragraph in paragraphs(other)}
    for line in lines:
        line.style = "muted" if line.text in shared else colour
    return [Paragraph(title, f"bold {colour}"), *lines]
