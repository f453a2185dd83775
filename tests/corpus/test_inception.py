import json

import pytest

from conll_ner.corpus.sources import require_corpus
from conll_ner.runtime.errors import UserError

ENTITY_LAYER = "de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|value"


def build_tsv(first, second, layers=(ENTITY_LAYER,), name="Ada"):
    header = "".join(f"#T_SP={layer}\n" for layer in layers)
    rows = f"1-1\t0-3\t{name}\t{first}\t\n1-2\t4-8\tOslo\t{second}\t\n"
    return f"#FORMAT=WebAnno TSV 3.3\n{header}\n\n#Text={name} Oslo\n{rows}"


def list_labels(articles):
    return [[label for _, _, label in sentence.entities] for (sentence,) in articles]


PERSON, BOTH, EMPTY = build_tsv("PER", "_"), build_tsv("PER", "LOC"), build_tsv("_", "_")


@pytest.mark.parametrize(
    ("files", "states", "expected"),
    [
        ({"al_12345678901234": PERSON, "bo": BOTH}, {"al": "FINISHED"}, [["PER"]]),
        ({"al": BOTH}, {}, [["PER", "LOC"]]),
        ({"al": EMPTY}, {}, []),
        ({"al": EMPTY}, {"al": "FINISHED"}, [[]]),
        ({"al": BOTH}, {"al": "IGNORE"}, []),
        ({"al": PERSON, "INITIAL_CAS": PERSON}, {}, []),
        ({"al": PERSON, "INITIAL_CAS": PERSON}, {"al": "FINISHED"}, [["PER"]]),
        ({"al": BOTH, "INITIAL_CAS": PERSON}, {}, [["PER", "LOC"]]),
        ({"al": BOTH, "CURATION_USER": PERSON}, {"al": "FINISHED"}, [["PER", "LOC"]]),
        ({"al": BOTH, "CURATION_USER": PERSON}, {"source": "CURATION_FINISHED"}, [["PER"]]),
    ],
)
def test_the_project_file_gives_the_state_of_each_file(tmp_path, files, states, expected):
    root = tmp_path / "export"
    for user, content in (files | {"other": build_tsv("PER", "_", name="Kim")}).items():
        directory = root / ("curation" if user == "CURATION_USER" else "annotation")
        directory /= "z.txt" if user == "other" else "a.txt"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{user}.tsv").write_text(content)
    project = {
        "source_documents": [{"name": "a.txt", "state": states.get("source", "NEW")}],
        "annotation_documents": [
            {"name": "a.txt", "user": user, "state": states.get(user, "IN_PROGRESS")}
            for user in ("al", "bo")
        ],
    }
    (root / "exportedproject.json").write_text(json.dumps(project))
    source = require_corpus(str(tmp_path), tmp_path)
    articles = [article for article in source.read_files("train") if "Ada" in article[0].words]
    assert list_labels(articles) == expected
    assert root / "exportedproject.json" in source.list_inputs()


def test_files_with_different_layers_need_a_choice(reader):
    files = {"a.tsv": BOTH, "b.tsv": build_tsv("happy", "_", ["my.Mood|value"], "Kim")}
    with pytest.raises(UserError, match=r"Mood\.value, but .*NamedEntity\.value.*--tag-column"):
        reader.read_files(files)
    assert list_labels(reader.read_files(files, tag_column="NamedEntity")) == [["PER", "LOC"]]
    with pytest.raises(UserError, match=r"No layer Name, only Mood\.value"):
        reader.read_files(files, tag_column="Name")


def test_a_features_name_does_not_decide_between_layers(reader):
    content = build_tsv("PER\t_", "_\t3", ["my.Name|kind", "my.Rating|value"])
    with pytest.raises(UserError, match=r"Rating\.value and Name\.kind could each"):
        reader.read(content, "a.tsv")


def test_layers_without_features_are_the_labels(reader):
    content = build_tsv("*\t_", "_\t*", ["my.Person|", "my.City|"])
    assert reader.read_entities(content, "a.tsv") == [("Ada", "Person"), ("Oslo", "City")]
