"""Builds a peer's model on the encoder of an installed wheel.

Arguments: PACKAGE DIRECTORY cpu|gpu. The directory's name is stock, curated or pipeline.
spaCy's parsers stay untrained, which does not change their cost per token.
"""

import sys
from pathlib import Path
from typing import Any

import spacy
import torch
from spacy.cli.init_config import init_config
from spacy.training import Example
from spacy.util import load_config, load_model_from_config
from transformers import AutoModelForTokenClassification, AutoTokenizer

from conll_ner.files import stage_output


def save_spacy(peer: str, encoder: str, labels: list[str], gpu: bool, directory: Path) -> None:
    """Save spaCy's stock recipe, on spacy-curated-transformers if `peer` is curated."""
    config = init_config(lang="en", pipeline=["ner"], optimize="accuracy", gpu=True, silent=True)
    pipes = config["components"]
    pipes["transformer"]["model"] |= {"name": encoder, "mixed_precision": gpu}
    if peer == "curated":
        curated = load_config("configs/curated.cfg", {"model.encoder": encoder}, interpolate=True)
        network = curated["components"]["transformer"]["model"]["network"]
        network["with_spans"] |= {"window": 128, "stride": 96}  # the stock recipe's
        pipes["transformer"] = {"factory": "curated_transformer", "model": network}
        pipes["ner"]["model"]["tok2vec"] = curated["components"]["ner"]["model"]["tok2vec"]
        config["initialize"]["components"] = curated["initialize"]["components"]
    nlp = load_model_from_config(config, auto_fill=True)
    doc = nlp.make_doc(" ".join(labels))
    nlp.initialize(lambda: [Example.from_dict(doc, {"entities": [f"U-{x}" for x in labels]})])
    nlp.to_disk(directory)


def save_transformers(nlp: Any, encoder: str, directory: Path) -> None:
    """Save the trained weights of `nlp`, so that the peer has as many entities to aggregate."""
    ner = nlp.get_pipe("ner")
    tags = [tag.replace("U-", "B-", 1).replace("L-", "I-", 1) for tag in ner.tags]
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label=dict(enumerate(tags)))
    model.base_model.load_state_dict(nlp.get_pipe("encoder").shim.network.transformer.state_dict())
    output = ner.model.get_ref("output")
    weight, bias = (torch.tensor(output.ops.to_numpy(output.get_param(name))) for name in "Wb")
    model.classifier.load_state_dict({"weight": weight, "bias": bias})
    model.save_pretrained(directory)
    AutoTokenizer.from_pretrained(encoder, add_prefix_space=True).save_pretrained(directory)


if __name__ == "__main__":
    package, target, gpu = sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "gpu"
    if gpu:  # thinc has mixed precision on CUDA only
        spacy.require_gpu()
    source: Any = spacy.load(package)
    encoder, labels = source.config["model"]["encoder"], source.get_pipe("ner").labels
    with stage_output(target) as staging_path:
        if target.name == "pipeline":
            save_transformers(source, encoder, staging_path)
        else:
            save_spacy(target.name, encoder, labels, gpu, staging_path)
