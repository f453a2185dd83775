import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from conll_ner.corpus import sources
from conll_ner.corpus.convert import find_conllpp_docbin
from conll_ner.runtime.errors import UserError

NAMES = ["eng.train", "eng.testa", "eng.testb"]


def write_files(directory, names):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).write_text("Oslo NNP I-NP I-LOC\n")
    return directory


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A web server on loopback: its directory and its address."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    directory = write_files(tmp_path / "served", [])
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield directory, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_conll2003_is_found_in_assets_and_first_in_the_variable(tmp_path, monkeypatch):
    assets = tmp_path / "assets"
    assert sources.find_corpus("conll2003", assets) is None
    for directory in (assets, assets / "conll2003"):
        assert write_files(directory, NAMES) == sources.require_corpus("conll2003", assets).path
    named = write_files(tmp_path / "named", ["train.txt", "valid.txt", "test.txt"])
    monkeypatch.setenv("CONLL2003_DIR", str(named))
    source = sources.require_corpus("conll2003", assets)
    assert (source.path, source.is_official) == (named, True)


def test_a_wrong_variable_is_an_error_and_not_a_reason_to_look_elsewhere(
    cli, tmp_path, monkeypatch
):
    write_files(tmp_path / "assets", NAMES)
    monkeypatch.setenv("CONLL2003_DIR", "typo")
    assert "There is no file or directory" in cli("fetch", fails=True)


def test_a_missing_corpus_names_the_remedies(cli):
    message = cli("convert", "conll2003", "out", fails=True)
    assert "assets/conll2003" in message
    assert "--vars.corpus sample" in message


def test_wrong_counts_are_refused(cli, tmp_path):
    message = cli("convert", write_files(tmp_path / "cut", NAMES), "out", fails=True)
    assert "eng.train has 1 articles" in message
    assert "946 articles, 203,621 tokens, 23,499 entities" in message
    assert not (tmp_path / "out").exists()


def test_the_corpus_is_downloaded(server, shared_data, tmp_path):
    directory, url = server
    shutil.copytree(shared_data / "conll2003", directory / "data", copy_function=shutil.copyfile)
    sources.download_conll2003(tmp_path / "assets", f"{url}/data")
    assert len(sources.require_corpus("conll2003", tmp_path / "assets").read_split("test")) == 231


@pytest.mark.parametrize(("names", "cause"), [([], "answered 404"), (NAMES, "not the corpus")])
def test_a_failed_download_leaves_nothing(server, tmp_path, names, cause):
    directory, url = server
    write_files(directory, names)
    with pytest.raises(UserError, match=f"{cause}.*--vars.corpus sample"):
        sources.download_conll2003(tmp_path / "assets", url)
    assert not list((tmp_path / "assets/conll2003").iterdir())


def test_conllpp_is_downloaded_converted_and_dropped_with_its_corpus(
    cli, server, shared_data, tmp_path
):
    directory, url = server
    shutil.copyfile(shared_data / "conllpp/test.txt", directory / sources.CONLLPP_NAME)
    shutil.copytree(shared_data / "conll2003", "assets/conll2003", copy_function=shutil.copyfile)
    (tmp_path / "assets/conll2003").chmod(0o755)
    assert "To score CoNLL++ too" in cli("fetch")
    sources.download_conllpp(tmp_path / "assets", url)
    assert "5,648    5,702" in cli("convert", "conll2003", "out")
    assert find_conllpp_docbin(tmp_path / "out/test.spacy") == tmp_path / "out/conllpp.spacy"
    cli("convert", write_files(tmp_path / "mine", ["train", "dev", "test"]), "out")
    assert not (tmp_path / "out/conllpp.spacy").exists()


def test_a_bad_name_for_the_wheel_stops_the_first_step(cli):
    assert "is not a package name" in cli("fetch", "sample", "--name", "My-Model", fails=True)
