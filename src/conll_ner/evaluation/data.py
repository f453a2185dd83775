"""Reads the gold Docs that a pipeline is scored on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacy.attrs import ENT_IOB, ENT_TYPE, POS, SENT_START, TAG
from spacy.language import Language
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example
from spacy.vocab import Vocab

from ..corpus import sources
from ..corpus.convert import find_conllpp_docbin, get_corpus_name
from ..corpus.docs import list_docbin_files, load_docs, make_docs, mark_sentences, read_docbin
from ..corpus.input_file import InputFile, Notes, ReadOptions
from ..corpus.mixture import is_mixture_split
from ..corpus.typography import infer_spaces
from ..runtime.annotations import get_all_entities
from ..runtime.errors import UserError

_CONLLPP_TITLE = "CoNLL++"


@dataclass(frozen=True)
class GoldCorpus:
    name: str
    path: Path
    docbin: DocBin

    def load_references(self, nlp: Language, tokens: str | None) -> list[Doc]:
        """Return the Docs, with sentences. If `tokens` is `raw`, unknown spacing is inferred."""
        docs = load_docs(InputFile(self.path), self.docbin, nlp.vocab)
        for doc in docs:
            if not doc.has_annotation("SENT_START"):
                mark_sentences(doc)
        return [_respace(d) if tokens == "raw" and d.has_unknown_spaces else d for d in docs]

    def list_entities(self) -> list[Span]:
        """Return all gold entities, including nested ones."""
        return [span for doc in self.docbin.get_docs(Vocab()) for span in get_all_entities(doc)]


def read_gold(
    data: str, split: str, assets: Path, notes: Notes, options: ReadOptions | None = None
) -> list[GoldCorpus]:
    """Read the file `data`, or the `split` of the corpus `data`, or all of one without splits.

    CoNLL++ follows CoNLL-2003's test split. In a split of a mixture, each file is a corpus.
    """
    path = Path(data)
    if path.suffix == ".spacy" and not path.is_dir():
        paths = [(get_corpus_name(path), path), (_CONLLPP_TITLE, find_conllpp_docbin(path))]
        return [GoldCorpus(name, file, read_docbin(file)) for name, file in paths if file]
    if is_mixture_split(path):
        if not (files := list_docbin_files(path)):
            raise UserError(f"{path} is empty. Add a source for this split to the mixture.")
        return [GoldCorpus(file.stem, file, read_docbin(file)) for file in files]
    source = sources.require_corpus(data, assets, options)
    source.notes = notes
    if split not in source.files:
        if len(source.files) > 1:
            raise UserError(f"{data} has no {split} file. Give the path of the file to score.")
        split = "train"
    if len(files := source.files[split]) == 1 and files[0].suffix == ".spacy":
        return read_gold(str(files[0]), split, assets, notes)

    def read_split(key: str, name: str) -> GoldCorpus:
        path = source.files[key][0] if len(source.files[key]) == 1 else source.path
        return GoldCorpus(name, path, DocBin(docs=make_docs(source.read_files(key))))

    corpora = [read_split(split, source.name)]
    if split == "test" and sources.CONLLPP in source.files:
        corpora.append(read_split(sources.CONLLPP, _CONLLPP_TITLE))
    return corpora


def make_example(nlp: Language, reference: Doc, tokens: str | None) -> Example:
    """Pair `reference` with a new Doc, on gold tokens if `tokens` says so or spacing is unknown."""
    if tokens == "gold" or reference.has_unknown_spaces:
        words, spaces = [t.text for t in reference], [bool(t.whitespace_) for t in reference]
        return Example(Doc(nlp.vocab, words=words, spaces=spaces), reference)
    return Example(nlp.make_doc(reference.text), reference)


def _respace(doc: Doc) -> Doc:
    """Return a copy of `doc` with inferred spaces, and none beside a whitespace token."""
    spaces = [False] * len(doc)
    for sentence in doc.sents:
        words = [token for token in sentence if not token.is_space]
        for word, has_space in zip(words, infer_spaces([w.text for w in words]), strict=True):
            spaces[word.i] = has_space and not any(t.is_space for t in doc[word.i + 1 : word.i + 2])
    attributes: list[int | str] = [SENT_START, ENT_IOB, ENT_TYPE, TAG, POS]
    values: Any = doc.to_array(attributes)
    result = Doc(doc.vocab, [t.text for t in doc], spaces).from_array(attributes, values)
    for key, group in doc.spans.items():
        result.spans[key] = [Span(result, span.start, span.end, span.label) for span in group]
    return result
