"""The model card (README.md) of a pushed run. It shows no row of the data."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from huggingface_hub import EvalResult, ModelCardData

from sagkit.cards.authorship import Authorship
from sagkit.cards.markdown import licence_metadata, render_card
from sagkit.cards.options import PushOptions
from sagkit.cards.origins import credits_of, origin_of, task_of
from sagkit.cards.privacy import redact
from sagkit.core.front_matter import Metadata
from sagkit.core.settings import flatten
from sagkit.data.schema.record import DatasetRecord, template_of
from sagkit.generators.prompts import DRAFT_HEADING
from sagkit.languages.table import LANGUAGES
from sagkit.metrics.results import METRIC_NAMES
from sagkit.runs.manifest import HistoryEntry, RunManifest
from sagkit.runs.round_table import round_table

_EXAMPLE_SOURCE = "sort the list xs"


def used_settings(manifest: RunManifest, history: Sequence[HistoryEntry]) -> dict[str, object]:
    """The settings that affected this run, by dotted key. All methods share one schema, and each ignores some of it."""
    stages, settings = {entry.stage for entry in history}, manifest.settings
    unused = ["checkpoint_minutes", "precision", "trackers", "given_drafts", "selection.timeout"]
    unused += [f"{stage}.epochs" for stage in stages if settings.get(stage, {}).get("steps")]
    unused += [] if settings.get("lora", {}).get("rank") else ["lora."]
    unused += [] if "round" in stages else ["selftrain."]
    unused += [] if manifest.inference.max_rounds else ["queue.", "selection.max_rounds"]
    if manifest.inference.repairs:
        unused += ["reviewer.", "selection.max_hits", *([] if manifest.inference.retriever else ["queue."])]
    else:
        unused += ["repair."]
    if "reviewer" not in stages:
        unused += ["reviewer.", "selection.thresholds", "selection.max_hits"]
        unused += ["queue.masked", "queue.whole", "queue.miss", "queue.false"]
    unused += [] if settings["model"]["name"] == "scratch" else ["model.size", "model.architecture"]
    unused += ["generator.", "retriever.name"] if "retriever" in stages else ["retriever."]
    if settings.get("retriever", {}).get("objective") == "ranking":
        unused += ["retriever.queue", "retriever.momentum"]
    is_dense = "retriever" not in stages and manifest.inference.retriever in ("dense", "hybrid")
    kept = ("retriever.name", "retriever.hybrid") if is_dense else ()
    used = {key: value for key, value in flatten(settings).items() if key in kept or not key.startswith(tuple(unused))}
    return {key: value for key, value in used.items() if value not in (None, [])}


def metric_names(manifests: Sequence[RunManifest]) -> dict[str, str]:
    is_tested = any(scores.execution for manifest in manifests for scores in manifest.scores.values())
    return ({"pass@1": "pass@1"} if is_tested else {}) | METRIC_NAMES


def _eval_results(manifest: RunManifest, dataset: str | None, record: DatasetRecord) -> Iterator[EvalResult]:
    name = " ".join(str(record["name"] or "unnamed").split())
    identifier = dataset or re.sub(r"[^\w./-]+", "-", name)
    for split, scores in manifest.scores.items():
        for metric, value in scores.metrics().items():
            if label := METRIC_NAMES.get(metric, metric if metric == "pass@1" else None):
                yield EvalResult(
                    task_type=task_of(record),
                    dataset_type=re.split("[:@]", identifier)[0],
                    dataset_name=name,
                    dataset_split=split,
                    metric_type=metric,
                    metric_name=label,
                    metric_value=round(value, 2),
                    metric_config=scores.protocol,
                    metric_args={"signature": scores.signature},
                )


def model_card(
    manifest: RunManifest,
    record: DatasetRecord,
    history: Sequence[HistoryEntry],
    limits: Mapping[str, int],
    authorship: Authorship,
    repo_id: str,
    options: PushOptions,
) -> str:
    published, base, origin = manifest.published, manifest.base_model, origin_of(record)
    assert published and base
    results = list(_eval_results(manifest, published.dataset, record))
    named = published.dataset or (record["name"] if origin == "hub" else None) or ""
    values: Metadata = {
        "library_name": "transformers",
        "tags": ["code", "sagkit", manifest.method],
        "base_model": base.name if base.hub else None,
        "datasets": [re.split("[:@]", named)[0]] if "/" in named else None,
        "eval_results": results or None,
        "model_name": repo_id.partition("/")[2] if results else None,
        **licence_metadata(options.licence),
    }
    retrieves = bool(manifest.inference.retriever)
    return render_card(
        "model.md.j2",
        ModelCardData(**values).to_dict(),  # type: ignore[no-untyped-call]
        repo_id=repo_id,
        run=manifest.as_dict(),
        record=record,
        origin=origin,
        credits=credits_of(record),
        licence=options.licence,
        inherited=None,
        rights=redact(options.rights),
        limits=limits,
        authorship=authorship,
        is_causal="unwraps" in limits,
        draft_heading=json.dumps(DRAFT_HEADING),
        metrics=metric_names([manifest]),
        settings=used_settings(manifest, history),
        detection=next((entry.chosen_detection for entry in history if entry.stage == "selection"), None),
        round_table=round_table(manifest, history),
        retrieves=retrieves,
        source_template=template_of(record),
        needs_data=retrieves and not (published.memory or published.dataset),
        request=language.example if (language := LANGUAGES.get(record["source_language"] or "")) else _EXAMPLE_SOURCE,
    )
