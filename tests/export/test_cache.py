import os
import shutil
from functools import partial

from huggingface_hub import cached_assets_path, constants
from safetensors.numpy import load

from conll_ner.export import pretrained
from conll_ner.export.cache import read_aligned

COMMIT = "0" * 40


def test_a_downloaded_model_is_converted_again_only_after_a_change(
    qa_models, tmp_path, monkeypatch
):
    cached = tmp_path / "hub/models--ours--tiny"
    snapshot = shutil.copytree(qa_models["roberta"], cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    get_assets_path = partial(cached_assets_path, assets_dir=tmp_path / "assets")
    monkeypatch.setattr("conll_ner.export.cache.cached_assets_path", get_assets_path)
    write_cache, conversions = pretrained.write_cache, []
    monkeypatch.setattr(
        pretrained, "write_cache", lambda *a: conversions.append(a) or write_cache(*a)
    )

    files = pretrained.fetch_base("ours/tiny")
    assert (pretrained.fetch_base("ours/tiny"), len(conversions)) == (files, 1)
    (entry_path,) = tmp_path.glob("assets/conll-ner/*/bases/*")
    entry_path.write_bytes(entry_path.read_bytes()[:-9])
    assert (pretrained.fetch_base("ours/tiny"), len(conversions)) == (files, 2)
    os.utime(snapshot / "model.safetensors", (1, 1))
    assert (pretrained.fetch_base("ours/tiny"), len(conversions)) == (files, 3)


def test_an_unaligned_weight_file_is_padded(qa_models, tmp_path):
    padded = (qa_models["bert"] / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(padded[:8], "little")
    header = padded[8:end] + b"  "
    (tmp_path / "old").write_bytes(len(header).to_bytes(8, "little") + header + padded[end:])
    aligned = read_aligned(tmp_path / "old")
    assert (len(aligned), aligned[end + 8 :]) == (len(padded) + 8, padded[end:])
    assert load(aligned).keys() == load(padded).keys()
