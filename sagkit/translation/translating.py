"""`sagkit.translate`: translating a tree of source files, with a trained run or any instruct model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.progress import warn
from sagkit.core.records import returns_dict
from sagkit.core.storage import MANIFEST
from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.calls.context import checked_search_path
from sagkit.execution.differential.inputs.specification import check_specification, unused
from sagkit.execution.settings import Execution
from sagkit.generators.base import Generator
from sagkit.generators.server import Server
from sagkit.inference.budget import check_budget
from sagkit.inference.config import USUAL_BUDGET
from sagkit.languages.outline import functions_of
from sagkit.pages.rendering import render_page
from sagkit.runs.published import locate_run
from sagkit.runs.run import Run, load_run
from sagkit.translation.checks import Checker, Guidance
from sagkit.translation.dependencies import in_stages, local_headers, needed_files, reached, with_headers
from sagkit.translation.discovery import SourceFile, source_files
from sagkit.translation.instruct_translator import InstructTranslator
from sagkit.translation.output_folder import PAGE, OutputFolder, digest
from sagkit.translation.results import STATUSES, TranslatedFile, Translation, Untranslated, counts_of
from sagkit.translation.review import reviewed
from sagkit.translation.run_translator import RunTranslator
from sagkit.translation.source_file import FileWork
from sagkit.translation.translator import Search, Translator

# Files are saved after about this many functions, so an interruption loses no more.
_FUNCTIONS_PER_SAVE = 512


def _is_checkpoint(name: str | Path) -> bool:
    """Whether it names a model that is no run. Any other failure is left for `load_run` to explain."""
    try:
        folder = locate_run(name, (MANIFEST,))
    except SagkitError as error:
        return "is not a sagkit run" in str(error)
    return (folder / "config.json").is_file() and not (folder / MANIFEST).exists()


def _translator(model: Run | Server | Generator | str | Path, pair: str | None) -> Translator:
    if isinstance(model, Run):
        return RunTranslator(model, pair)
    if isinstance(model, str | Path) and not _is_checkpoint(model):
        return RunTranslator(load_run(model), pair)
    return InstructTranslator(model, pair)


class _Tree(NamedTuple):
    """Each of the `stages` needs only earlier ones. It has groups, which are one file or those that need each other.

    A file also has all that it `needs`, its turn in its group, and a hash of what it is made from.
    """

    stages: list[list[list[SourceFile]]]
    needs: dict[SourceFile, list[SourceFile]]
    turns: dict[SourceFile, int]
    contexts: dict[SourceFile, str]


def _tree(files: Sequence[SourceFile], language: str, search_path: Sequence[Path]) -> _Tree:
    headers = {file: local_headers(file, search_path) if language == "cpp" else {} for file in files}
    near = needed_files(files, language, headers)
    tree = _Tree([], {file: reached(near, file) for file in files}, {}, {})
    groups = dict[frozenset[SourceFile], list[SourceFile]]()
    for file in files:  # Files need each other just if they reach the same files.
        groups.setdefault(frozenset([file, *tree.needs[file]]), []).append(file)
    group_of = {file: group for group in groups.values() for file in group}
    outside = {
        group[0]: [group_of[need][0] for file in group for need in near[file] if group_of[need] is not group]
        for group in groups.values()
    }
    for stage in in_stages(outside):
        tree.stages.append([group_of[first] for first in stage])
        for group in tree.stages[-1]:
            turns = in_stages({file: [need for need in near[file] if group_of[need] is group] for file in group})
            tree.turns.update({file: turn for turn, ready in enumerate(turns) for file in ready})
            texts = (text for file in group for text in (file.output, file.text, *headers[file].values()))
            tree.contexts.update(dict.fromkeys(group, digest(*texts, *map(tree.contexts.get, outside[group[0]]))))
    return tree


def _batches(groups: Iterable[list[FileWork]]) -> Iterator[list[FileWork]]:
    batch, size = list[FileWork](), 0
    for works in groups:
        batch += works
        if (size := size + sum(len(work.functions) + 1 for work in works)) >= _FUNCTIONS_PER_SAVE:
            yield batch
            batch, size = [], 0
    yield from filter(None, [batch])


def _reused(tree: _Tree, folder: OutputFolder) -> dict[SourceFile, TranslatedFile]:
    """The records of the files that need no work. One that needs a changed file does."""
    done = {}
    for group in (group for stage in tree.stages for group in stage):
        records = {file: record for file in group if (record := folder.reusable(file, tree.contexts[file]))}
        if (file := group[0]).fault:
            left = Untranslated(line=1, reason=file.fault, text="", is_code=True)
            done[file] = TranslatedFile(path=file.path, output=None, functions=[], untranslated=[left])
        elif file in records and all(need in done or need in records for need in tree.needs[file]):
            done |= records
            for edited in filter(folder.is_edited, group):
                warn(f"{edited.output} has been edited, and is kept. Its statuses are those of what was written.")
    return done


def _translated(
    translator: Translator, search: Search, tree: _Tree, done: Mapping[SourceFile, object], folder: OutputFolder
) -> Iterator[tuple[SourceFile, TranslatedFile]]:
    """Draft, review and write each file that is not `done`, after those that it needs."""
    texts = {file.output: folder.text_of(file) for file in done if not file.fault}

    def work_on(file: SourceFile, group: Sequence[SourceFile]) -> FileWork:
        needs = tuple(need.output for need in tree.needs[file])
        cycle = frozenset(other.output for other in group if other is not file)
        return FileWork(file, *translator.languages, needs, cycle, tree.turns[file], texts)

    for stage in tree.stages:
        for batch in _batches([work_on(file, group) for file in group] for group in stage if group[0] not in done):
            drafts, outputs = list(zip(batch, translator.drafts(batch, search), strict=True)), []
            for (work, draft), review in zip(drafts, reviewed(drafts, search.checker, is_final=True), strict=True):
                context = tree.contexts[work.file] if draft.is_settled else ""
                outputs.append((work.file, context, draft.keys, review.record(work), review.text))
            folder.write(outputs)
            yield from ((file, record) for file, _, _, record, _ in outputs)


def _by_input(file: SourceFile, record: TranslatedFile) -> Iterator[TranslatedFile]:
    """A file that was joined with its header has a record for each, with the lines of each."""
    if not file.header:
        yield record
        return
    for path, lines in (file.header.path, range(1, file.first_line)), (file.path, range(file.first_line, 2**31)):
        own = {
            name: [item.model_copy(update={"line": item.line - lines[0] + 1}) for item in items if item.line in lines]
            for name, items in (("functions", record.functions), ("untranslated", record.untranslated))
        }
        yield record.model_copy(update={"path": path, **own})


def _check_guidance(guidance: Guidance, files: Sequence[SourceFile], language: str) -> None:
    examples, preconditions, _ = guidance
    check_specification(examples, preconditions, "The options")
    texts = (as_file(file.text, language) for file in files if examples or preconditions)
    if spare := unused(examples, preconditions, [part for text in texts for part in functions_of(text, language)]):
        raise SagkitError(f"{spare[0][:200]!r} fits no function of the sources. Check its names.")


def _listed(given: str | Path | Iterable[str | Path]) -> tuple[str, ...]:
    return (str(given),) if isinstance(given, str | Path) else tuple(map(str, given))


@returns_dict
def translate(
    run: Run | Server | Generator | str | Path,
    paths: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    pair: str | None = None,
    verify: bool = False,
    budget: int = USUAL_BUDGET,
    seed: int = 0,
    execute: Execution | None = None,
    examples: Sequence[str] = (),
    preconditions: Sequence[str] = (),
    include_paths: Sequence[str | Path] = (),
    class_path: Sequence[str | Path] = (),
) -> Translation:
    """Translate source files into a tree under `output`, with an HTML page that shows each function's status.

    Args:
        run: What translates: a trained run, a `Server`, or an instruct model. A run or a model may be given as its
            folder or its Hub name.
        paths: Files and folders to translate, or `-` for standard input.
        output: The folder to write to. Files that have not changed since it was last written are reused.
        pair: The two languages, such as `java:csharp`. It may be left out if a run's data names them.
        verify: Load each translated file, and compare each function with its source on generated inputs.
        budget: The most candidates that are tried for a function. A trained run tries several only with `verify`.
        seed: The seed of the generated inputs and of sampling.
        execute: The sandbox's limits. The default is `Execution()`.
        examples: Calls that the sources are meant for, in Python's syntax, such as `mean([2, 5])`.
        preconditions: What inputs must satisfy, in Python's syntax, such as `len(values) > 0`.
        include_paths: Folders of headers that C++ sources include.
        class_path: Jars, and folders of classes or sources, that Java sources need.

    Returns:
        What `sagkit translate --json` prints: the `counts` by status, and `files`. Each file has its `functions`, with
        their `status`, `confidence` and `translation`, and what is `untranslated`.
    """
    check_budget(budget)
    search_path = checked_search_path([*_listed(include_paths), *_listed(class_path)])
    guidance = Guidance(_listed(examples), _listed(preconditions), search_path)
    translator, path, execute = _translator(run, pair), Path(output).expanduser(), execute or Execution()
    source, target = translator.languages
    files, skipped = source_files(_listed(paths), path, source, target)
    _check_guidance(guidance, files, source)
    files = with_headers(files, search_path) if source == "cpp" and translator.joins_headers else files
    choices = [budget, seed, repr(guidance), verify and execute.model_dump_json(exclude={"jobs"})]
    options = digest(version("sagkit"), translator.fingerprint(), source, target, choices)
    with job(), OutputFolder.opened(path, options) as folder:
        tree = _tree(files, source, search_path)
        done = _reused(tree, folder)
        reused = sum(1 + bool(file.header) for file in done if not file.fault)
        changed = [file for file in files if file not in done]
        folder.check(files, changed)
        checker = Checker(source, target, execute, seed, guidance) if verify and changed else None
        done |= dict(_translated(translator, Search(checker, budget, seed, folder.answers), tree, done, folder))
        folder.write([])
        records = [record for file in files for record in _by_input(file, done[file])]
        result = Translation(
            source_language=source,
            target_language=target,
            ran=verify,
            calibrated=translator.is_calibrated,
            counts=counts_of(records),
            reused=reused,
            skipped=skipped,
            files=records,
        )
        render_page("translation", path / PAGE, result=result, statuses=STATUSES)
    return result
