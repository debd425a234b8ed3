"""Publishing to the Hugging Face Hub with generated model and dataset cards, and the HTML report."""

from sagkit.cards.publishing import check_push, push
from sagkit.cards.reporting import report

__all__ = ["check_push", "push", "report"]
