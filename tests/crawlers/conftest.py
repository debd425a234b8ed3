"""A judge of our own making: as a loopback site that behaves as atcoder.jp does, and in CodeNet's layout."""

import html
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import pytest
from loopback import serving

COOKIE = "0123abcd-%00UserName%3Avisitor%00"
NAMES = {"cpp": "C++ (GCC 9.2.1)", "python": "PyPy3 (7.3.0)", "java": "Java (OpenJDK 11.0.6)"}
FILTERS = {"C++": "cpp", "Python": "python", "Java": "java", "JavaScript": None}
TEMPLATES = {
    "cpp": [
        "#include <iostream>\r\nint main() {\r\n  int a; std::cin >> a; // read\r\n  std::cout << a + %d;\r\n}\r\n",
        '#include <cstdio>\nint main() { int n; scanf("%%d", &n); printf("%%d", %d + n); }',
    ],
    "python": ["# add\nprint(int(input()) + %d)", "a = int(input()) // 1\nif a < 99:\n    print(%d + a)  # done"],
    "java": ["class Main { public static void main(String[] a) { System.out.println(1 + %d); } }"],
}
PROBLEMS = {"abc150": ["abc150_a", "abc150_b"], "abc151": ["abc151_a", "arc101_a"]}
ADDED = {name: number for number, name in enumerate((name for own in PROBLEMS.values() for name in own), start=1)}


def statement(added):
    def side(language, given, expected):
        return (
            f'<span class="lang-{language}"><h3>Input</h3><pre><var>N</var></pre>'
            f"<h3>{given} 1</h3><pre>1\r\n</pre><h3>{expected} 1</h3><pre>{1 + added}\r\n</pre></span>"
        )

    return side("ja", "入力例", "出力例") + side("en", "Sample Input", "Sample Output")


def submissions_of(problem):
    """(id, author, language, its shown name, verdict, code). One author fills the first page of Python."""
    added = ADDED[problem]
    rows = [(f"author{n}", language, code % added) for language, own in TEMPLATES.items() for n, code in enumerate(own)]
    first = TEMPLATES["python"][0] % added
    rows[3:3] = [("author0", "python", f"print({n})") for n in range(22)]
    rows += [
        ("copier", "python", first + " # mine"),
        ("wordy", "python", "x = 1\n" * 200),
        ("lucky", "python", "print(0)"),
    ]
    listed = [(author, language, NAMES[language], "AC", code) for author, language, code in rows]
    listed += [
        ("old", "python", "Python (Cython 0.29.34)", "AC", "cdef int a"),
        ("late", "cpp", NAMES["cpp"], "WA", "?"),
    ]
    return [(1000 * added + number, *row) for number, row in enumerate(listed)]


def page(body, user="visitor"):
    return f'<html><script>var userScreenName = "{user}"; var csrfToken = "TOKEN";</script>{body}</html>'


def listing(contest, query):
    rows = [
        f'<tr><td><a href="/contests/{contest}/tasks/{task}">T</a></td><td><a href="/users/{author}">shown</a></td>'
        f'<td>{html.escape(name)}</td><td class="submission-score" data-id="{number}">100</td><td>9 Byte</td>'
        f'<td><span class="label">{verdict}</span></td></tr>'
        for task in PROBLEMS[contest]
        for number, author, language, name, verdict, _ in submissions_of(task)
        if query.get("f.Task", task) == task and FILTERS.get(query.get("f.LanguageName"), language) == language
    ]
    at, last = int(query.get("page", 1)), -(-len(rows) // 20)
    numbered = "".join(f'<li><a href="?page={n}">{n}</a></li>' for n in range(1, last + 1))
    following = (
        f'<li><a href="?a=b&amp;page={at + 1}">Next</a></li>' if at < last else '<li class="disabled"><a>Next</a></li>'
    )
    paging = f'<ul class="pagination">{numbered}</ul>' if contest == "abc150" else f'<ul class="pager">{following}</ul>'
    options = "".join(f'<option value="{name}">{name}</option>' for name in FILTERS)
    table = f"<table><tbody>{''.join(own)}</tbody></table>" if (own := rows[20 * at - 20 : 20 * at]) else ""
    return f'{paging}<select id="select-language" name="f.LanguageName">{options}</select>{table}'


def content(path, query):
    _, _, contest, kind, *rest = [*path.split("/"), "", "", ""]
    if contest not in PROBLEMS:
        return None
    if kind == "tasks" and rest[0]:
        return f'<div id="task-statement">{statement(ADDED[rest[0]])}</div>'
    if kind == "tasks":
        links = (f'<tr><td><a href="{path}/{name}">Add {ADDED[name]}</a></td></tr>' for name in PROBLEMS[contest])
        return f"<table><tbody>{''.join(links)}</tbody></table>"
    if not rest[0]:
        return listing(contest, query)
    [row] = [row for task in PROBLEMS[contest] for row in submissions_of(task) if str(row[0]) == rest[0]]
    code = f'<pre id="submission-code">{html.escape(row[5])}</pre><pre>warning</pre>'
    return f'{code}<table><tr><td id="judge-status"><span>{row[4]}</span></td></tr></table>'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, address = self.server, urlsplit(self.path)
        site.seen.append((self.path, dict(self.headers), time.monotonic()))
        fault = next((own.pop(0) for part, own in site.faults.items() if part in self.path and own), None)
        if fault:
            answer = fault() if callable(fault) else fault
        elif address.path == "/robots.txt":
            answer = (200, {}, site.robots)
        elif address.path.endswith("/submissions") and self.headers["Cookie"] != f"REVEL_SESSION={COOKIE}":
            answer = (302, {"Location": "/login?continue=here", "Set-Cookie": "REVEL_SESSION=visitor"}, "")
        else:
            body = content(address.path, dict(parse_qsl(address.query)))
            answer = (404 if body is None else 200, {"Set-Cookie": "REVEL_SESSION=other; Path=/"}, page(body))
        status, headers, text = answer
        self.send_response(status)
        for name, value in {"Content-Length": len(text.encode()), **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """`faults` maps a part of a path to the answers that its next requests get; `seen` lists the requests."""
    monkeypatch.setenv("REVEL_SESSION", COOKIE)
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))
    with serving(Handler) as httpd:
        httpd.seen, httpd.faults = [], {}
        httpd.robots, httpd.cookie = "User-agent: *\nDisallow: /contests/*/submissions/\n", COOKIE
        httpd.command = ["crawl", "atcoder", "--contests=abc150-abc151", f"--base-url={httpd.url}", "--delay=0"]
        yield httpd


@pytest.fixture
def codenet(tmp_path):
    """The same judge as a CodeNet folder. The last problem has no description, and the first no Java folder."""
    folders = {"cpp": "C++,cpp", "python": "Python,py", "java": "Java,java"}
    files = {"metadata/problem_list.csv": "id,name,dataset\np00000,QQ,AIZU\n"}
    for contest, problems in PROBLEMS.items():
        for problem in problems:
            added = ADDED[problem]
            name = f"p0900{added}"
            files["metadata/problem_list.csv"] += (
                f"{name},AtCoder Beginner Contest {contest[3:]} - Add {added},AtCoder\n"
            )
            lines = []
            for number, author, language, shown, verdict, code in submissions_of(problem):
                status = "Accepted" if verdict == "AC" else "Wrong Answer"
                lines.append(f"s{number},{author},{number},{folders[language]},{shown},{status}")
                if (added, language) != (1, "java"):
                    files["data/{}/{}/s{number}.{}".format(name, *folders[language].split(","), number=number)] = code
            header = "submission_id,user_id,date,language,filename_ext,original_language,status"
            files[f"metadata/{name}.csv"] = "\n".join([header, *reversed(lines)])
            if added < 4:
                files[f"problem_descriptions/{name}.html"] = statement(added)
    files |= {f"derived/input_output/data/p09004/{side}put.txt": text for side, text in (("in", "1\n"), ("out", "5\n"))}
    for name, text in files.items():
        (path := tmp_path / "Project_CodeNet" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path / "Project_CodeNet"
