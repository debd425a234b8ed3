"""A Hub on the loopback interface that stores what it is sent, and serves it back.

Its routes, fields and errors are those that huggingface-hub 2.8 reads. It speaks basic LFS, and not Xet.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

WRITER, READER, NARROW, STRANGER = (f"hf_{letter * 34}" for letter in "wrns")
ACCOUNTS = {
    WRITER: ("me", "write"),
    READER: ("me", "read"),
    NARROW: ("me", "fineGrained"),
    STRANGER: ("other", "write"),
}
LICENCES = {"mit", "apache-2.0", "bsd-2-clause", "c-uda", "cc-by-4.0", "cdla-permissive-2.0", "other"}
REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"
API = rf"/api/(?P<kind>model|dataset)s/{REPO}"
WEB = rf"/((?P<kind>dataset)s/)?{REPO}"


class Refusal(Exception):
    def __init__(self, status, message, code=None, **body):
        self.reply = status, {"error": message, **body}, {"X-Error-Message": message, "X-Error-Code": code or ""}


def is_lfs(path):
    return path.endswith((".safetensors", ".parquet", ".spm", ".model"))


def oid(path, content):
    if is_lfs(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    @property
    def card(self):
        return self.files["README.md"].decode()

    def commit(self, files):
        sha = hashlib.sha1(repr((list(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = files
        return sha


def metadata_of(card):
    header = re.match(r"---\n(.*?)\n---\n", card, re.DOTALL)
    return yaml.safe_load(header[1]) if header else {}


def entry(path, content):
    listed = {"type": "file", "path": path, "size": len(content), "oid": oid("", content)}
    lfs = {"oid": oid(path, content), "size": len(content), "pointerSize": 134}
    return listed | ({"lfs": lfs} if is_lfs(path) else {})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def repo(self, kind, name, write=False):
        repo, owns = self.server.repos.get((kind or "model", name)), name.startswith(f"{self.user}/")
        if repo is None or (repo.private and not owns):
            raise Refusal(404 if self.user else 401, "Repository not found", "RepoNotFound")
        if write and not (owns and self.role == "write"):
            raise Refusal(403, "You have read access but not the required permissions for this operation")
        return repo

    def revision(self, kind, name, revision):
        repo = self.repo(kind, name)
        sha = repo.head if revision in (None, "main") else revision
        if sha not in repo.commits:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        return sha, repo.commits[sha]

    def whoami(self):
        if not self.user:
            raise Refusal(401, "Invalid credentials in Authorization header")
        token = {"role": self.role}
        if self.role == "fineGrained":
            token["fineGrained"] = {"scoped": [{"entity": {"name": self.user}, "permissions": ["repo.content.read"]}]}
        return {"name": self.user, "orgs": [], "auth": {"accessToken": token}}

    def create(self):
        asked = json.loads(self.body)
        kind, name = asked.get("type", "model"), f"{asked['organization'] or self.user}/{asked['name']}"
        url = f"{self.server.url}/{'datasets/' * (kind == 'dataset')}{name}"
        if not (name.startswith(f"{self.user}/") and self.role == "write"):
            raise Refusal(403, "You don't have the rights to create a repository under this namespace")
        if (kind, name) in self.server.repos:
            raise Refusal(409, "You already created this repo", url=url)
        self.server.add(kind, name, {}, private=asked.get("visibility") == "private")
        return {"url": url}

    def settings(self, kind, name):
        self.repo(kind, name, write=True).private = json.loads(self.body)["visibility"] == "private"
        return {}

    def validate(self):
        metadata = metadata_of(json.loads(self.body)["content"])
        errors = [f'"{key}" cannot be null' for key, value in metadata.items() if value is None]
        errors += ['"license" must be a listed one'] * (metadata.get("license", "mit") not in LICENCES)
        if metadata.get("license") == "other" and not re.fullmatch(r"[a-z0-9-.]+", metadata.get("license_name", "")):
            errors.append('"license_name" is required, and must match its pattern')
        ids = [metadata.get("base_model", "a/b"), *metadata.get("datasets", [])]
        errors += [f"{one} is not a valid id" for one in ids if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", one)]
        if errors:
            raise Refusal(400, "Invalid metadata", errors=[{"message": error} for error in errors])
        return {}

    def preupload(self, kind, name):
        stored = self.repo(kind, name, write=True).files
        return {
            "files": [
                {
                    "path": (path := file["path"]),
                    "uploadMode": "lfs" if is_lfs(path) else "regular",
                    "shouldIgnore": False,
                    "oid": oid(path, stored[path]) if path in stored else None,
                }
                for file in json.loads(self.body)["files"]
            ]
        }

    def batch(self, kind, name):
        self.repo(kind, name, write=True)
        objects = json.loads(self.body)["objects"]
        for one in objects:
            if one["oid"] not in self.server.blobs:
                one["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{one['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def upload(self, digest):
        if hashlib.sha256(self.body).hexdigest() != digest:
            raise Refusal(400, "The content does not match its checksum")
        self.server.blobs[digest] = self.body
        return {}

    def commit(self, kind, name):
        repo = self.repo(kind, name, write=True)
        header, *operations = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", repo.head) != repo.head:
            raise Refusal(412, "A commit has happened since")
        files = dict(repo.files)
        for operation in operations:
            key, value = operation["key"], operation["value"]
            if key == "deletedFile" and files.pop(value["path"], None) is None:
                raise Refusal(404, "A file with this name doesn't exist", "EntryNotFound")
            if key != "deletedFile":
                is_blob = key == "lfsFile"
                files[value["path"]] = (
                    self.server.blobs[value["oid"]] if is_blob else base64.b64decode(value["content"])
                )
        sha = repo.commit(files)
        return {
            "commitOid": sha,
            "commitUrl": f"{self.server.url}/{'datasets/' * (kind == 'dataset')}{name}/commit/{sha}",
        }

    def info(self, kind, name, revision):
        sha, files = self.revision(kind, name, revision)
        return {
            "id": name,
            "sha": sha,
            "private": self.repo(kind, name).private,
            "siblings": [{"rfilename": path} for path in files],
            "cardData": metadata_of(files.get("README.md", b"").decode()),
        }

    def entries(self, kind, name, revision):
        files = self.revision(kind, name, revision)[1]
        folders = {path.rpartition("/")[0] for path in files} - {""}
        listed = [{"type": "directory", "path": folder, "oid": "0" * 40, "size": 0} for folder in sorted(folders)]
        return listed + [entry(*file) for file in files.items()]

    def tree(self, kind, name, revision, path):
        prefix, recursive = f"{path}/" if path else "", "recursive=true" in self.path.lower()
        inside = [one for one in self.entries(kind, name, revision) if one["path"].startswith(prefix)]
        if not inside:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        return [one for one in inside if recursive or "/" not in one["path"].removeprefix(prefix)]

    def paths_info(self, kind, name, revision):
        paths = parse_qs(self.body.decode()).get("paths", [])
        return [one for one in self.entries(kind, name, revision) if one["path"] in paths]

    def resolve(self, kind, name, revision, path):
        sha, files = self.revision(kind, name, revision)
        if path not in files:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        content, headers = files[path], {"X-Repo-Commit": sha, "ETag": f'"{oid(path, files[path])}"'}
        if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(asked[1]), min(int(asked[2] or len(content)), len(content) - 1)
            return 206, content[start : end + 1], headers | {"Content-Range": f"bytes {start}-{end}/{len(content)}"}
        return 200, content, headers

    ROUTES = (
        ("GET /api/whoami-v2", whoami),
        ("POST /api/repos/create", create),
        ("POST /api/validate-yaml", validate),
        (r"PUT /lfs/(?P<digest>\w+)", upload),
        (f"PUT {API}/settings", settings),
        (f"POST {API}/preupload/main", preupload),
        (f"POST {API}/commit/main", commit),
        (f"POST {API}/paths-info/(?P<revision>[^/]+)", paths_info),
        (f"GET {API}/tree/(?P<revision>[^/]+)/?(?P<path>.*)", tree),
        (f"GET {API}(/revision/(?P<revision>.+))?", info),
        (rf"POST {WEB}\.git/info/lfs/objects/batch", batch),
        (f"(GET|HEAD) {WEB}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", resolve),
    )

    def answer(self, request):
        try:
            for pattern, route in self.ROUTES:
                if match := re.fullmatch(pattern, request):
                    reply = route(self, **match.groupdict())
                    return reply if isinstance(reply, tuple) else (200, reply, {})
            raise Refusal(404, "No such route")
        except Refusal as refusal:
            return refusal.reply

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.user, self.role = ACCOUNTS.get(token, (None, None))
        request = f"{self.command} {unquote(urlsplit(self.path).path)}"
        self.server.requests.append(request)
        fault = next((faults.pop(0) for part, faults in self.server.faults.items() if part in request and faults), None)
        if callable(fault):
            fault = fault()
        reply = fault if isinstance(fault, tuple) else None if fault == "drop" else self.answer(request)
        if fault in ("drop", "lose the answer"):
            self.close_connection = True
            return
        status, body, headers = reply
        body = body if isinstance(body, bytes) else json.dumps(body, default=str).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """`faults` maps part of a request to what the next such requests get.

    That is "drop", "lose the answer", a reply as (status, body, headers), or a function to call first.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos, self.blobs, self.requests, self.faults = {}, {}, [], {}

    def add(self, kind, name, files, private=True):
        self.repos[kind, name] = repo = Repo(private)
        repo.commit({".gitattributes": b"*.safetensors filter=lfs\n", **files})
        return repo
