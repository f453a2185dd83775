import pytest
import spacy


@pytest.fixture
def save_ruler(tmp_path):
    """A function that saves an `entity_ruler` pipeline for a mapping from text to label."""

    def save_ruler(name, entities):
        nlp = spacy.blank("en")
        patterns = [{"label": label, "pattern": text} for text, label in entities.items()]
        nlp.add_pipe("entity_ruler").add_patterns(patterns)
        nlp.to_disk(tmp_path / name)
        return tmp_path / name

    return save_ruler
