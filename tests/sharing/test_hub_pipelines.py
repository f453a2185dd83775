"""Uploads with the Hub's CLI to a mock on this machine, and loads pipelines from that mock."""

import base64
import json
import os
import re
import subprocess
import sys
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote

import httpx2
import huggingface_hub
import pytest
import spacy
import yaml
from huggingface_hub import constants

import conll_ner
from conll_ner.files import list_files
from conll_ner.pipelines import load_pipeline
from conll_ner.runtime.errors import UserError

NAME = "example/ner"
TEXT = "Ada Okafor left Siemens for New York."


class MockHub:
    """One repository with a history of commits. Paths that contain `failing_path` get a 403."""

    def __init__(self):
        self.commits, self.requests, self.headers, self.failing_path = {}, [], [], None

    def commit_files(self, files):
        self.commits[commit := f"{len(self.commits) + 1:040x}"] = files
        return commit

    def list_downloads(self):
        pattern = re.compile(r"GET /.*/resolve/\w+/(.*)")
        return {match[1] for request in self.requests if (match := pattern.fullmatch(request))}

    def respond(self, method, path, body):
        path = unquote(path.partition("?")[0])
        if NAME in path:
            self.requests.append(f"{method} {path}")
        if self.failing_path and self.failing_path in path:
            return httpx2.Response(403)
        if method == "POST":
            return httpx2.Response(200, json=self.respond_to_upload(path, body))
        if NAME not in path or not self.commits:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        commit = match[0] if (match := re.search("[0-9a-f]{40}", path)) else [*self.commits][-1]
        if path.startswith("/api/"):
            siblings = [{"rfilename": filename} for filename in self.commits[commit]]
            return httpx2.Response(200, json={"id": NAME, "sha": commit, "siblings": siblings})
        headers = {"X-Repo-Commit": commit}
        if (content := self.commits[commit].get(path.split("/", 5)[5])) is None:
            return httpx2.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers |= {"ETag": sha1(content).hexdigest()}
        return httpx2.Response(200, headers=headers, content=content)

    def respond_to_upload(self, path, body):
        url = f"{self.endpoint}/{NAME}"
        if path == "/api/validate-yaml":
            self.headers.append(yaml.safe_load(json.loads(body)["content"].split("---\n")[1]))
            return {}
        if "/preupload/" in path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return {"files": [{"path": f["path"], **modes} for f in json.loads(body)["files"]]}
        if "/commit/" in path:
            files = [x["value"] for x in map(json.loads, body.splitlines()) if x["key"] == "file"]
            commit = self.commit_files({f["path"]: base64.b64decode(f["content"]) for f in files})
            return {"commitUrl": f"{url}/commit/{commit}", "commitOid": commit}
        return {"url": url}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """This process reaches the mock without a socket."""
    hub = MockHub()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    client = huggingface_hub.get_session()
    options = {"event_hooks": client.event_hooks, "follow_redirects": True, "timeout": None}
    transport = httpx2.MockTransport(lambda r: hub.respond(r.method, r.url.path, r.content))
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=transport, **options))
    yield hub
    huggingface_hub.set_client_factory(lambda: httpx2.Client(**options))


def read_directory(directory):
    return {p.relative_to(directory).as_posix(): p.read_bytes() for p in list_files(directory)}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Those of a pipeline that loads quickly."""
    nlp = spacy.blank("xx")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "ORG", "pattern": "Siemens"}])
    nlp.to_disk(directory := tmp_path_factory.mktemp("ruler"))
    return read_directory(directory)


def replace_text(files, filename, old, new):
    assert old.encode() in files[filename]
    return files | {filename: files[filename].replace(old.encode(), new.encode(), 1)}


def upload_directory(hub, directory):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = hub.respond(self.command, self.path, body)
            self.send_response(response.status_code)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub.endpoint = f"http://127.0.0.1:{server.server_port}"
        variables = {"HF_ENDPOINT": hub.endpoint, "HF_HOME": "home", "HF_TOKEN": "hf_mock"}
        variables |= {f"HF_HUB_DISABLE_{x}": "1" for x in ("XET", "TELEMETRY", "UPDATE_CHECK")}
        variables |= {"HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        command = [Path(sys.executable).with_name("hf"), "upload", NAME, directory, "."]
        try:
            subprocess.run(command, env=os.environ | variables, check=True)
        finally:
            server.shutdown()


def test_an_uploaded_pipeline_loads_by_name_and_then_needs_no_request(hub, cli):
    upload_directory(hub, conll_ner.READY_MADE)
    header = hub.headers[-1]
    assert (header["license"], header["license_name"]) == ("other", "research-use")
    assert all(0 < m["value"] <= 1 for m in header["model-index"][0]["results"][0]["metrics"])
    nlp = conll_ner.load(NAME, exclude="chunker", config={"components.ner.threshold": 0.1})
    assert [entity.text for entity in nlp(TEXT).ents] == ["Ada Okafor", "Siemens", "New York"]
    assert ("chunker" in nlp.component_names, nlp.get_pipe("ner").threshold) == (False, 0.1)
    assert nlp.config["training"]["optimizer"]["encoder_rate"] == 3e-4
    hub.requests.clear()
    Path("a.txt").write_text(TEXT)
    assert "[New York LOC" in cli("tag", "a.txt", "--model", NAME, "--format", "text")
    assert hub.requests == []


def test_a_revision_is_pinned_and_only_the_pipelines_files_are_downloaded(hub, files):
    first = hub.commit_files(files | dict.fromkeys(["code.py", "other/a.pkl", "vocab/../x"], b""))
    hub.commit_files(replace_text(files, "entity_ruler/patterns.jsonl", "ORG", "NEW"))
    nlp = conll_ner.load(f"{NAME}@{first}")
    assert (nlp(TEXT).ents[0].label_, read_directory(nlp.path)) == ("ORG", files)
    assert conll_ner.load(NAME)(TEXT).ents[0].label_ == "NEW"


def test_an_interrupted_download_is_completed(hub, files):
    hub.commit_files(files)
    hub.failing_path = "strings.json"
    with pytest.raises(UserError, match=f"^Cannot load the pipeline '{NAME}': .*HTTP 403"):
        conll_ner.load(NAME)
    hub.failing_path = None
    assert conll_ner.load(NAME)(TEXT).ents


FACTORY = 'factory = "entity_ruler"'
CALLBACK = '{"@callbacks": "test.record_call"}'


@pytest.fixture
def calls():
    calls = []
    spacy.registry.callbacks.register("test.record_call", func=lambda: calls.append(1))
    return calls


@pytest.mark.parametrize(
    ("filename", "old", "new", "message"),
    [
        ("config.cfg", "before_creation = null", f"before_creation = {CALLBACK}", "record_call"),
        ("config.cfg", "attr = null", f"attr = [{CALLBACK}]", "record_call"),
        ("config.cfg", "attr = null", "attr = ${extra.value}", "record_call"),
        ("config.cfg", "attr = null", 'attr = {"a = 1\\nb": 2}', "parsed again|is damaged"),
        ("config.cfg", FACTORY, 'factory = "transformer"', "the factory 'transformer'"),
        ("config.cfg", FACTORY, f'{FACTORY}\nsource = "other"', "from the source 'other'"),
        ("config.cfg", 'lang = "xx"', 'lang = "xx.examples"', "the language"),
        ("config.cfg", "spacy.Tokenizer.v1", "spacy.PretrainTokenizer.v1", "PretrainTokenizer"),
        ("meta.json", '"xx"', '"en.examples"', "another language"),
    ],
)
def test_settings_that_could_run_code_are_refused(hub, files, calls, filename, old, new, message):
    extra = {"config.cfg": files["config.cfg"] + f"\n[extra]\nvalue = {CALLBACK}".encode()}
    hub.commit_files(replace_text(files | extra, filename, old, new))
    for _ in ("downloaded", "cached"):
        with pytest.raises(UserError, match=message):
            conll_ner.load(NAME)
    assert not calls
    assert filename == "meta.json" or hub.list_downloads() == {"config.cfg"}


def test_the_sections_for_training_are_discarded(hub, files, calls):
    old = "before_init = null"
    hub.commit_files(replace_text(files, "config.cfg", old, f"before_init = {CALLBACK}"))
    (nlp := conll_ner.load(NAME)).initialize()
    assert not calls
    assert "record_call" not in nlp.config.to_str()


def test_a_pipe_cannot_name_a_directory_outside_the_pipeline(hub, files):
    config = files["config.cfg"].replace(b"components.entity_ruler", b"components./tmp")
    hub.commit_files(files | {"config.cfg": config.replace(b'["entity_ruler"]', b'["/tmp"]')})
    with pytest.raises(UserError, match="a pipe with the name '/tmp'"):
        conll_ner.load(NAME)


def test_a_missing_local_path_is_not_requested(hub):
    Path("example").mkdir()
    for name in (NAME, "training/model-best", "./example/ner"):
        with pytest.raises(UserError, match="There is no pipeline"):
            load_pipeline(name)
    assert hub.requests == []
    with pytest.raises(UserError, match="no such model"):
        load_pipeline(f"{NAME}@main")


def test_a_transformers_model_is_imported_with_its_commit_and_license(hub, cli, qa_models):
    files = read_directory(qa_models["bert"]) | {"README.md": b"---\nlicense: openrail\n---\n"}
    hub.commit_files(files)
    with pytest.raises(UserError, match=f"conll-ner import {NAME} DIRECTORY"):
        conll_ner.load(NAME)
    assert "not a token classifier" in cli("import", NAME, "out", fails=True)
    assert hub.list_downloads() == {"config.json"}

    tags = {"architectures": ["BertForTokenClassification"], "id2label": {0: "O", 1: "PER"}}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | tags).encode()
    files["model.safetensors"] = files["model.safetensors"].replace(b"qa_outputs", b"classifier")
    commit = hub.commit_files(files | {"LICENSE.txt": b"The terms."})
    cli("import", f"{NAME}@{commit}", "out", "--no-int8")
    card = huggingface_hub.ModelCard.load("out/README.md")
    assert (card.data.license, card.data.base_model) == ("openrail", NAME)
    assert commit in card.text
    assert Path("out/LICENSE.txt").read_text() == "The terms."
    hub.commit_files(read_directory(Path("out")))
    actual = conll_ner.load(f"{NAME}@{[*hub.commits][-1]}")(TEXT).to_json()
    assert actual == spacy.load("out")(TEXT).to_json()
