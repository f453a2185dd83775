import pytest

from conll_ner.corpus.formats import read_documents
from conll_ner.corpus.input_file import InputFile, ReadOptions


class Reader:
    """Reads a text as a file, and keeps the notes."""

    def __init__(self, directory):
        self.directory, self.notes = directory, {}

    def read(self, content, name="news.txt", **options):
        return self.read_files({name: content}, **options)

    def read_files(self, contents, **options):
        notes = {}
        files = [
            InputFile(self.directory / name, ReadOptions(**options), notes) for name in contents
        ]
        for file, content in zip(files, contents.values(), strict=True):
            file.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        documents, self.notes = read_documents(*files), {}
        for (_, message), occurrences in notes.items():
            self.notes.setdefault(message, []).extend(occurrences)
        return documents

    def read_entities(self, *arguments, **options):
        return [
            (" ".join(sentence.words[start:end]), label)
            for article in self.read(*arguments, **options)
            for sentence in article
            for start, end, label in sentence.entities
        ]

    def get_note_lines(self, phrase):
        """Return the line numbers of the notes whose message contains `phrase`."""
        notes = (items for message, items in self.notes.items() if phrase in message)
        return [line for items in notes for line, _ in items]


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("files"))
