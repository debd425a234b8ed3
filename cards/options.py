"""The validated options of a push to the Hub."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field, field_validator

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Settings
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.catalogue.synthetic import DEMOS
from sagkit.data.readers.hub import HUB_ID
from sagkit.data.secrets import Finding, describe_secrets


class PushOptions(Settings):
    """`push` documents each option."""

    public: bool = False
    licence: str | None = Field(default=None, max_length=200)
    rights: str | None = Field(default=None, max_length=10_000)
    include_memory: bool = False
    dataset: str | None = None
    keep_card: bool = False
    overwrite: bool = False
    allow_secrets: bool = False

    @field_validator("licence", "rights")
    @classmethod
    def _blank_is_none(cls, text: str | None) -> str | None:
        return (text or "").strip() or None

    def model_post_init(self, context: Any, /) -> None:
        if self.keep_card and self.overwrite:
            raise SagkitError("--keep-card keeps an edited card, and --overwrite replaces it. Choose one.")
        if self.dataset not in (None, *DEMOS, *catalogue()) and not HUB_ID.fullmatch(self.dataset or ""):
            raise SagkitError(
                f"--dataset takes a catalogue name or a Hub id, which others can load, and not {self.dataset!r}. "
                "Push the run's data folder first, and name that."
            )

    def check_kind(self, kind: str) -> None:
        if kind == "dataset" and (self.include_memory or self.dataset):
            raise SagkitError("--include-memory and --dataset are for a run, and this is a dataset. Leave them out.")

    def check_secrets(self, findings: Sequence[Finding]) -> None:
        if findings and self.public and not self.allow_secrets:
            raise SagkitError(
                f"{describe_secrets(findings)}\nRemove them, and revoke any that are real. "
                "If they are all made up, add --allow-secrets."
            )

    def check_rights(self, restrictions: frozenset[str]) -> None:
        if restrictions and self.public and not (self.rights and self.licence):
            raise SagkitError(
                f"This would publish {' and '.join(sorted(restrictions))}. To make it public, "
                "state your right to do so with --rights TEXT, and give --licence. Or leave out --public."
            )
