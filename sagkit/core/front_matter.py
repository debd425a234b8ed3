"""Reading and writing the YAML front matter of Hugging Face model and dataset cards."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import CardData, RepoCard
from yaml import YAMLError

from sagkit.core.errors import SagkitError, reason

CARD = "README.md"
# A card's front matter. Users and the Hub may add any key.
Metadata = dict[str, Any]


def read_card(path: Path) -> str:
    """A card's text, or "" if there is no such file."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def card_text(metadata: Mapping[str, object], body: str) -> str:
    return f"---\n{CardData(**Metadata(metadata)).to_yaml()}\n---\n\n{body.strip()}\n"


def split_card(card: str, where: str) -> tuple[Metadata, str]:
    """Split a card into its metadata and its Markdown body. `where` names the card in an error."""
    card = card.replace("\r\n", "\n").strip()
    if not card.startswith("---"):  # RepoCard would log a warning.
        return {}, card
    try:
        parsed = RepoCard(card)
        return parsed.data.to_dict(), parsed.text.strip()  # type: ignore[no-untyped-call]
    except (YAMLError, TypeError, ValueError, RecursionError) as error:
        raise SagkitError(f"{where}: cannot read the card's metadata ({reason(error)}). Mend it.") from None
