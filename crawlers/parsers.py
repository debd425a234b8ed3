"""HTML parsers for atcoder.jp's pages. Each returns plain JSON values, or raises `UnknownMarkup`."""

import re
from typing import TypedDict
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag

from sagkit.crawlers.problems import language_named
from sagkit.crawlers.statements import read_problem, text_of


class UnknownMarkup(Exception):
    """A page is not as expected. The argument says what it lacks."""


class ListedTask(TypedDict):
    id: str
    title: str


class ListedSubmission(TypedDict):
    id: str
    task: str
    author: str
    language: str
    verdict: str


class SubmissionList(TypedDict):
    """`pages` are the page numbers that it links to. `filters` has each language's [name, value] query parameters."""

    rows: list[ListedSubmission]
    pages: list[int]
    filters: dict[str, list[list[str]]]


class SubmissionPage(TypedDict):
    code: str
    verdict: str


def _required(tag: Tag | None, what: str) -> Tag:
    if tag is None:
        raise UnknownMarkup(what)
    return tag


def _link(row: Tag, pattern: str) -> str:
    matches = (re.search(pattern, str(link["href"])) for link in row.select("a[href]"))
    return next((unquote(match[1]) for match in matches if match), "")


def is_logged_out(html: str) -> bool:
    return bool(re.search(r'\buserScreenName = ""', html))


def task_list(html: str) -> list[ListedTask]:
    """Each task's id and title. The id is the link's, as a contest may borrow another's problem."""
    tasks: list[ListedTask] = []
    for row in BeautifulSoup(html, "html.parser").select("tbody tr"):
        name = _link(row, r"/contests/[^/]+/tasks/([\w-]+)/?$")
        if not name:
            raise UnknownMarkup("a link to a task in each row")
        tasks.append({"id": name, "title": row.select('a[href*="/tasks/"]')[:2][-1].get_text().strip()})
    if not tasks:
        raise UnknownMarkup("a table of tasks")
    return tasks


def task_statement(html: str) -> str:
    """The statement's own HTML, without the page around it, which names the visitor."""
    statement = str(_required(BeautifulSoup(html, "html.parser").select_one("#task-statement"), "a statement"))
    if not (read_problem(statement, "", "", "").samples or re.search("interactive|インタラクティブ", statement, re.I)):
        raise UnknownMarkup("samples")
    return statement


def _listed(row: Tag) -> ListedSubmission:
    """Cells are located relative to the score's cell, since their number varies with the verdict and the account."""
    score = _required(row.select_one("td.submission-score[data-id]"), "a submission's id in each row")
    labels = (cell.select_one(".label") for cell in score.find_next_siblings("td"))
    listed: ListedSubmission = {
        "id": str(score["data-id"]),
        "task": _link(row, r"/tasks/([\w-]+)"),
        "author": _link(row, r"/users/([^/?#]+)"),
        "language": _required(score.find_previous_sibling("td"), "a language in each row").get_text().strip(),
        "verdict": _required(next(filter(None, labels), None), "a verdict in each row").get_text().strip(),
    }
    if not (listed["id"].isdigit() and listed["task"] and listed["author"]):
        raise UnknownMarkup("a task and an author in each row")
    return listed


def submission_list(html: str) -> SubmissionList:
    page = BeautifulSoup(html, "html.parser")
    rows = [_listed(row) for row in page.select("tbody > tr")]
    choice = page.select_one("select#select-language")
    if not rows and (is_logged_out(html) or "/submissions/" in str(page.select("table")) or choice is None):
        raise UnknownMarkup("a list of submissions")
    filters: dict[str, list[list[str]]] = {}
    for option in choice.select("option") if choice else ():
        if choice and (language := language_named(option.get_text())):
            query = [str(choice.get("name", "f.LanguageName")), str(option.get("value", option.get_text()))]
            filters.setdefault(language, []).append(query)
    links = (str(link["href"]) for link in page.select("ul.pagination a[href], ul.pager li:not(.disabled) a[href]"))
    numbers = {int(match[1]) for link in links if (match := re.search(r"[?&]page=(\d{1,9})", link))}
    return {"rows": rows, "pages": sorted(numbers), "filters": filters}


def submission_page(html: str) -> SubmissionPage:
    page = BeautifulSoup(html, "html.parser")
    return {
        "code": text_of(_required(page.select_one("pre#submission-code"), "the source code")),
        "verdict": _required(page.select_one("td#judge-status"), "a verdict").get_text().strip(),
    }
