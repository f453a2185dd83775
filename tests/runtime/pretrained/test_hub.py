"""The model loader, against an in-process Hub that serves tiny models."""

import re
import shutil
from hashlib import sha1
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
import spacy
import torch
import transformers
from huggingface_hub import constants
from spacy.util import load_config

from conll_ner.export.pretrained import fetch_base
from conll_ner.runtime.errors import UserError
from conll_ner.runtime.networks.luke import load_luke
from conll_ner.runtime.pretrained.hub import PINNED_REVISIONS, open_model
from conll_ner.runtime.pretrained.loading import load_pretrained
from conll_ner.runtime.prompts.base_model import DEFAULT_MODEL
from conll_ner.training.external_encoders import initialize_pipeline
from conll_ner.training.language import MULTILINGUAL_ENCODERS
from conll_ner.training.lexicon import build_lexicon

PINNED, UNPINNED = "FacebookAI/roberta-base", "example/encoder"
MAIN_COMMIT = "a" * 40


class MockHub:
    """Serves `files` at every revision, except `failure` for paths with `failing_path`."""

    def __init__(self, directory):
        self.set_files(directory)
        self.requests = []
        self.failure, self.failing_path = None, ""

    def set_files(self, directory):
        self.files = {path.name: path.read_bytes() for path in directory.iterdir()}

    def list_downloads(self):
        paths = [path for method, path in self.requests if method == "GET" and "/resolve/" in path]
        return [path.rpartition("/")[2] for path in paths]

    def handle_request(self, request):
        path = request.url.path
        if PINNED not in path and UNPINNED not in path:  # the client's own lookups
            return httpx2.Response(404)
        self.requests.append((request.method, path))
        if self.failure and self.failing_path in path:
            if isinstance(self.failure, Exception):
                raise self.failure
            status, code = self.failure
            return httpx2.Response(status, headers={"X-Error-Code": code} if code else {})
        commit = match[0] if (match := re.search("[0-9a-f]{40}", path)) else MAIN_COMMIT
        if path.startswith("/api/"):
            siblings = [{"rfilename": filename} for filename in self.files]
            listing = [] if "/tree/" in path else {"id": "", "sha": commit, "siblings": siblings}
            return httpx2.Response(200, json=listing)
        headers = {"X-Repo-Commit": commit}
        if (content := self.files.get(path.rpartition("/")[2])) is None:
            return httpx2.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        return httpx2.Response(
            200, headers=headers | {"ETag": sha1(content).hexdigest()}, content=content
        )


@pytest.fixture
def hub(encoders, tmp_path, monkeypatch):
    hub = MockHub(encoders["roberta"])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    client = huggingface_hub.get_session()
    options = {"event_hooks": client.event_hooks, "follow_redirects": True, "timeout": None}
    huggingface_hub.set_client_factory(
        lambda: httpx2.Client(transport=httpx2.MockTransport(hub.handle_request), **options)
    )
    yield hub
    huggingface_hub.set_client_factory(lambda: httpx2.Client(**options))


def resolve_model(name):
    with open_model(name) as directory:
        return directory


def download_with_transformers(name):
    """Fill the cache as release 0.1.0 did: from the main branch, through transformers."""
    transformers.AutoTokenizer.from_pretrained(name)
    transformers.AutoModel.from_pretrained(name)


def test_every_default_model_is_pinned(root):
    configs = [load_config(path)["model"] for path in (root / "configs").glob("*.cfg")]
    defaults = {config["encoder"] for config in configs if "encoder" in config}
    defaults |= {DEFAULT_MODEL, *MULTILINGUAL_ENCODERS.values()}
    unpinned = {"studio-ousia/luke-base", "studio-ousia/mluke-base"}
    assert PINNED_REVISIONS.keys() == defaults - unpinned
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in PINNED_REVISIONS.values())


@pytest.mark.parametrize("name", [PINNED, UNPINNED])
def test_a_model_is_downloaded_at_its_revision_and_then_needs_no_request(hub, name):
    assert resolve_model(name).name == PINNED_REVISIONS.get(name, MAIN_COMMIT)
    hub.requests.clear()
    assert load_pretrained(name)[0].config.model_type == "roberta"
    assert hub.requests == []


def test_only_the_config_the_tokenizer_and_one_weight_format_are_downloaded(hub):
    expected = sorted(hub.files)
    hub.files |= dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "modeling.py"], b"unused")
    resolve_model(UNPINNED)
    assert sorted(hub.list_downloads()) == expected


def test_a_missing_tokenizer_config_is_requested_once(hub):
    del hub.files["tokenizer_config.json"]
    snapshot = resolve_model(UNPINNED)
    hub.requests.clear()
    assert (resolve_model(UNPINNED), hub.requests) == (snapshot, [])


def test_a_cache_that_transformers_filled_needs_no_request(hub):
    download_with_transformers(UNPINNED)
    hub.requests.clear()
    assert load_pretrained(UNPINNED)[0].config.model_type == "roberta"
    assert hub.requests == []


def test_another_cached_revision_is_used_only_while_the_pinned_one_is_unavailable(hub):
    download_with_transformers(PINNED)
    hub.failure = httpx2.ConnectError("Connection refused")
    with pytest.warns(UserWarning, match=f"Using the cached revision {MAIN_COMMIT}"):
        assert load_pretrained(PINNED)[0].config.model_type == "roberta"
    hub.failure = None
    assert resolve_model(PINNED).name == PINNED_REVISIONS[PINNED]


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (httpx2.ConnectError("Connection refused"), "Connection refused.*needs a network"),
        (httpx2.ConnectTimeout("timed out"), "timed out.*needs a network"),
        (httpx2.RemoteProtocolError("Server disconnected"), "disconnected.*needs a network"),
        ((503, None), "503.*needs a network"),
        ((401, "GatedRepo"), "it is gated.*HF_TOKEN"),
        ((401, "RepoNotFound"), "no such model.*private.*HF_TOKEN"),
        ((404, "RevisionNotFound"), "does not have its revision"),
        ((403, None), "denied access with HTTP 403"),
    ],
)
@pytest.mark.parametrize(
    "load_model",
    [
        load_pretrained,
        fetch_base,
        lambda name: load_luke(name, 4),
        lambda n: build_lexicon("auto", n)([]),
    ],
    ids=["encoder", "qa", "luke", "bilstm"],
)
def test_an_uncached_model_fails_after_one_request_and_names_the_cause(
    hub, load_model, failure, message
):
    hub.failure = failure
    with pytest.raises(UserError, match=f"^Cannot load the \\w+ '{UNPINNED}': .*{message}"):
        load_model(UNPINNED)
    assert len(hub.requests) == 1


def test_a_gated_model_whose_listing_is_public_is_named_as_gated(hub):
    hub.failure, hub.failing_path = (401, "GatedRepo"), "/resolve/"
    with pytest.raises(UserError, match=r"it is gated.*HF_TOKEN"):
        load_pretrained(UNPINNED)


def test_a_missing_directory_needs_no_request(hub, tmp_path):
    with pytest.raises(UserError, match="no such directory"):
        load_pretrained(str(tmp_path / "missing"))
    assert hub.requests == []


@pytest.mark.parametrize("failing_path", ["tokenizer.json", "model-00002"])
def test_an_interrupted_download_of_shards_is_completed(hub, encoders, tmp_path, failing_path):
    directory = shutil.copytree(encoders["roberta"], tmp_path / "sharded")
    (directory / "model.safetensors").unlink()
    expected = transformers.AutoModel.from_pretrained(encoders["roberta"])
    expected.save_pretrained(directory, max_shard_size="100KB")
    hub.set_files(directory)
    hub.failure, hub.failing_path = (403, None), failing_path
    with pytest.raises(UserError, match="Cannot load the encoder"):
        load_pretrained(UNPINNED)
    hub.failure = None
    for key, weight in load_pretrained(UNPINNED)[0].state_dict().items():
        assert torch.equal(weight, expected.state_dict()[key])


def test_an_encoder_decoder_is_refused_before_its_weights_are_downloaded(hub):
    hub.files["config.json"] = transformers.T5Config().to_json_string().encode()
    with pytest.raises(UserError, match="t5 is an encoder-decoder model"):
        load_pretrained(UNPINNED)
    assert hub.list_downloads() == ["config.json"]


def test_a_repository_without_pytorch_weights_is_refused(hub):
    del hub.files["model.safetensors"]
    with pytest.raises(UserError, match="PyTorch weights"):
        load_pretrained(UNPINNED)


def test_the_stored_config_has_no_cache_path(hub):
    config_json = load_pretrained(UNPINNED)[0].config.to_json_string()
    assert Path(constants.HF_HUB_CACHE).parent.name not in config_json


def test_another_librarys_loader_gets_the_snapshot_and_the_config_keeps_the_name(hub, root):
    config, loader_names = load_config(root / "configs/curated.cfg"), []

    def get_loader(config):
        return config["initialize"]["components"]["transformer"]["encoder_loader"]

    def initialize(local_config):
        loader_names.append(get_loader(local_config)["name"])
        nlp = spacy.blank("en")
        nlp.config["initialize"] = local_config["initialize"]
        return nlp

    nlp = initialize_pipeline(initialize, config)
    assert loader_names == [str(resolve_model(PINNED))]
    assert get_loader(nlp.config)["name"] == get_loader(config)["name"] == "${model.encoder}"
