"""The live atcoder.jp site as a source of submissions. It obeys robots.txt."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from protego import Protego

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, progress, warn
from sagkit.crawlers.client import AGENT, Client
from sagkit.crawlers.crawl_folder import CrawlFolder
from sagkit.crawlers.parsers import UnknownMarkup, submission_list, submission_page, task_list, task_statement
from sagkit.crawlers.problems import Problem, Provenance, Submission, UnusableSubmission, language_named
from sagkit.crawlers.statements import read_problem

T = TypeVar("T")
# A list that the site fails to filter could go on for thousands of pages.
_MAX_LIST_PAGES = 20


def _robots(text: str) -> Any:
    if text.lstrip().startswith("<"):
        raise UnknownMarkup("rules for robots")
    return Protego.parse(text)


class Site:
    """Pages come from `crawl`, or else from `client`. Without a client, the crawl is offline."""

    def __init__(
        self, crawl: CrawlFolder, client: Client | None, contests: Sequence[str], permission: str | None
    ) -> None:
        self._crawl, self._client, self._contests, self._permission = crawl, client, contests, permission
        self._rules: Any = None
        self._missing_pages = 0
        if client and not permission:
            for contest in contests:
                self._obey_robots(client, f"/contests/{contest}/submissions/1")
        if permission and client:
            crawl.record_permission(permission)

    def _obey_robots(self, client: Client, path: str) -> None:
        if self._rules is None:
            self._rules = client.fetch("/robots.txt", _robots) or Protego.parse("")
            client.delay = max(client.delay, self._rules.crawl_delay(AGENT) or 0)
        if not (self._permission or self._rules.can_fetch(client.base + path, AGENT)):
            raise SagkitError(
                f"{client.base}/robots.txt disallows {path.removesuffix('1')}, so sagkit stops before fetching any "
                "submission. There are two ways on:\n"
                "  --codenet PATH     reads IBM's Project CodeNet, which publishes AtCoder submissions up to ABC179\n"
                "  --permission TEXT  states that you have AtCoder's consent; the text goes into the dataset's record"
            )

    def _page(self, path: str, parse: Callable[[str], T], *, may_be_gone: bool = False) -> T | None:
        try:
            content: T | None = self._crawl[path]
            return content
        except KeyError:
            if self._client is None:
                self._missing_pages += 1
                raise UnusableSubmission("not_stored") from None
        self._obey_robots(self._client, path)
        content = self._client.fetch(path, parse)
        if content is None and not may_be_gone:
            raise SagkitError(f"There is no page {self._client.base}{path}. Check --contests.")
        self._crawl[path] = content
        return content

    def _page_if_available(self, path: str, parse: Callable[[str], T]) -> T | None:
        """Like `_page`, but return None for a page that an offline crawl lacks."""
        try:
            return self._page(path, parse)
        except UnusableSubmission:
            return None

    def announce(self, languages: int, programs: int, candidates: int) -> None:
        """Tell the user how many requests and hours the crawl will take."""
        if self._client is None:
            note(f"Building offline from the {len(self._crawl):,} pages in {self._crawl.folder}.")
            return
        problems = len(self._tasks())
        # A page for each problem; then for each language, list pages of 20 rows and a page for each program.
        usual, most = (problems * (1 + languages * (1 + count // 20 + count)) for count in (programs, candidates))
        hours = [f"{count * self._client.delay / 3600:.1f}" for count in (usual, most)]
        note(
            f"Plan: {problems:,} problems of {len(self._contests)} contest(s) take about {usual:,} to {most:,} "
            f"requests, or {hours[0]} to {hours[1]} hours of waiting. "
            f"{len(self._crawl):,} pages are in {self._crawl.folder}."
        )

    def _tasks(self) -> dict[str, tuple[str, str]]:
        """The contest and title of each problem. One that two contests share counts once."""
        tasks: dict[str, tuple[str, str]] = {}
        with progress("task lists", len(self._contests)) as advance:
            for contest in self._contests:
                for task in self._page_if_available(f"/contests/{contest}/tasks", task_list) or ():
                    tasks.setdefault(task["id"], (contest, task["title"]))
                advance(1)
        return tasks

    def problems(self) -> Iterator[Problem]:
        tasks = self._tasks()
        with progress("problems", len(tasks)) as advance:
            for name, (contest, title) in tasks.items():
                if statement := self._page_if_available(f"/contests/{contest}/tasks/{name}", task_statement):
                    yield read_problem(statement, name, contest, title)
                advance(1, f"{self._client.requests:,} requests" if self._client else "")
        if self._missing_pages:
            warn(f"{self._missing_pages:,} page(s) that these settings need are not stored. Leave out --offline.")

    def _filters(self, contest: str, language: str) -> list[list[str]]:
        """The values that select a language changed over the years, so they are read from a list's own form."""
        path = f"/contests/{contest}/submissions?f.Status=AC&orderBy=created"
        listing = self._page_if_available(path, submission_list)
        if listing and language not in listing["filters"]:
            raise SagkitError(f"The list of {contest}'s submissions offers no filter that sagkit knows as {language}.")
        return listing["filters"][language] if listing else []

    def _code(self, path: str) -> str:
        page = self._page(path, submission_page, may_be_gone=True)
        if page is None or page["verdict"] != "AC":
            raise UnusableSubmission("deleted" if page is None else "not_accepted")
        return page["code"]

    def submissions(self, problem: Problem, language: str) -> Iterator[Submission]:
        root = f"/contests/{problem.contest}/submissions"
        for key, value in self._filters(problem.contest, language):
            for number in range(1, _MAX_LIST_PAGES + 1):
                query = {"f.Task": problem.id, key: value, "f.Status": "AC", "orderBy": "created", "page": number}
                listing = self._page_if_available(f"{root}?{urlencode(query)}", submission_list)
                for row in listing["rows"] if listing else ():
                    if (row["task"], language_named(row["language"]), row["verdict"]) == (problem.id, language, "AC"):
                        path = f"{root}/{row['id']}"
                        origin = self._crawl.manifest["site"] + path
                        yield Submission(row["id"], row["author"], origin, partial(self._code, path))
                if not (listing and listing["rows"] and max(listing["pages"], default=0) > number):
                    break

    def provenance(self) -> Provenance:
        return {
            "origin": "atcoder",
            "site": self._crawl.manifest["site"],
            "permission": self._permission or self._crawl.manifest["permission"],
            "licence": "None is granted: each submission's copyright stays with its author",
        }
