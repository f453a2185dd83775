"""The readers and the callback of a config that trains `open_ner`."""

import json
import random
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ..corpus.docs import list_docbin_files, mark_sentences, read_docbin
from ..corpus.mixture import GUIDE_FILE, Coverage, is_mixture_split
from ..evaluation.data import make_example
from ..pipelines import strip_training_strings
from ..runtime.annotations import ENTITIES_KEY, OPEN_NER_KEY
from ..runtime.errors import UserError
from ..runtime.prompts.labels import LABELS_KEY, normalize_label, validate_labels
from ..runtime.prompts.targets import PIPE_LABELS_KEY
from .augment import Augment
from .batching import LENGTH_KEY, Reader
from .calibrate import calibrate_open_ner, read_dev_examples
from .open_examples import ExampleSampler, Passage, Source, list_types, split_passages

_MIN_WORD_COUNTS = (0, 0, 40, 70, 100)  # passages are concatenated until they exceed one of these


def build_open_train_reader(path: Path, augmenter: Augment | None = None) -> Reader:
    """Return a reader of the DocBins at `path`. With a guide file, they form a mixture."""
    samplers: dict[int, ExampleSampler] = {}

    def read(nlp: Language) -> Iterator[Example]:
        if id(nlp.vocab) not in samplers:
            samplers[id(nlp.vocab)] = _load_sampler(Path(path), nlp)
        sampler, pipe = samplers[id(nlp.vocab)], _get_pipe(nlp)
        tokenizer = pipe.shim.base.tokenizer
        sampler.descriptions = pipe.descriptions | dict(sampler.descriptions)
        pipe_labels = [] if Path(path, GUIDE_FILE).exists() else sampler.sources[0].types
        streams = deque(_iter_examples(nlp, sampler, s, augmenter) for s in sampler.sources)
        while streams:  # round robin, so that the first examples are representative
            if example := next(stream := streams.popleft(), None):
                doc = example.predicted
                prompts = (
                    f" {normalize_label(a)} {b}" for a, b in doc.user_data[LABELS_KEY].items()
                )
                prompt_length = sum(len(tokenizer.encode(text.rstrip())) + 1 for text in prompts)
                doc.user_data[LENGTH_KEY] = prompt_length + len(tokenizer(doc).ids)
                example.reference.user_data[PIPE_LABELS_KEY] = pipe_labels
                yield example
                streams.append(stream)

    return read


def build_open_dev_reader(path: Path) -> Reader:
    """Return a reader of the DocBins at `path`. Each prompt has all the types of its corpus."""

    def read(nlp: Language) -> Iterator[Example]:
        descriptions = _get_pipe(nlp).descriptions
        is_mixture = is_mixture_split(Path(path))
        for _, docs in _read_corpora(Path(path), nlp, is_mixture):
            types = dict.fromkeys(list_types(docs), "")
            labels = validate_labels(types if is_mixture else types | descriptions)
            for doc in docs:
                example = make_example(nlp, doc, None)
                example.predicted.user_data[LABELS_KEY] = labels
                yield example

    return read


def build_finish_adapter() -> Callable[[Language], Language]:
    """Return a callback for `training.before_to_disk` that finishes the adapter.

    It rounds the weights to 16 bits, and calibrates the scores on the dev split. The config's
    threshold is calibrated too, so that the saved pipeline keeps the spans that were evaluated.
    """

    def finish_adapter(nlp: Language) -> Language:
        (pipe := _get_pipe(nlp)).shim.round_adapter()
        threshold = calibrate_open_ner(pipe, read_dev_examples(nlp))
        nlp.get_pipe_config(OPEN_NER_KEY)["threshold"] = threshold
        return strip_training_strings(nlp)

    return finish_adapter


def _iter_examples(
    nlp: Language, sampler: ExampleSampler, source: Source, augmenter: Augment | None
) -> Iterator[Example]:
    copy_count, fraction = divmod(source.repeat, 1)
    docs = source.docs * int(copy_count)
    docs += random.sample(source.docs, round(fraction * len(source.docs)))
    random.shuffle(docs)
    passages: list[Passage] = []
    min_word_count = random.choice(_MIN_WORD_COUNTS)
    for doc in docs:
        variants = [e.reference for e in augmenter(nlp, Example(doc, doc))] if augmenter else [doc]
        for passage in (passage for variant in variants for passage in split_passages(variant)):
            if passage.spans or source.marks == Coverage.ALL:
                passages.append(passage)
            if sum(len(p.words) for p in passages) > min_word_count:
                yield sampler.sample_example(nlp, source, passages)
                passages, min_word_count = [], random.choice(_MIN_WORD_COUNTS)
    if passages:
        yield sampler.sample_example(nlp, source, passages)


def _load_sampler(path: Path, nlp: Language) -> ExampleSampler:
    guide = json.loads((path / GUIDE_FILE).read_bytes()) if (path / GUIDE_FILE).is_file() else {}
    settings, sources = guide.pop("sources", {}), []
    for file, docs in _read_corpora(path, nlp, is_mixture=bool(settings)):
        for doc in docs:
            if not doc.has_annotation("SENT_START"):
                mark_sentences(doc)
            if OPEN_NER_KEY in doc.spans:  # the augmenter keeps only the group ENTITIES_KEY
                doc.spans[ENTITIES_KEY] = list(doc.spans.pop(OPEN_NER_KEY))
                doc.set_ents([])
        sources.append(Source(docs, **settings.get(file.stem, {})))
    return ExampleSampler(sources, **guide)


def _read_corpora(path: Path, nlp: Language, is_mixture: bool) -> Iterator[tuple[Path, list[Doc]]]:
    """In a mixture, each DocBin is a corpus. Otherwise they form one corpus together."""
    for corpus_path in list_docbin_files(path) if is_mixture else [path]:
        files = list_docbin_files(corpus_path)
        docs = [doc for file in files for doc in read_docbin(file).get_docs(nlp.vocab) if len(doc)]
        if not list_types(docs):
            raise UserError(f"{corpus_path} has no entities. Check its tag column.")
        yield corpus_path, docs


def _get_pipe(nlp: Language) -> Any:
    if OPEN_NER_KEY not in nlp.pipe_names:
        raise UserError(f"This reader requires the pipe '{OPEN_NER_KEY}'. Add it to nlp.pipeline.")
    return nlp.get_pipe(OPEN_NER_KEY)
