"""The ready-made pipelines by name, each with its directory, its license and its sources."""

from dataclasses import dataclass
from pathlib import Path

from .runtime.errors import UserError, quote_value
from .terms import APACHE, CONLL_2003, MINILM, MIT, RESEARCH_USE, WORDNET, Source, Terms

DEFAULT_NAME = "conll"
PACKAGE_NAME = "conll_ner"  # spaCy's name for the default pipeline

_PACKAGE_DIRECTORY = Path(__file__).parent
_NO_LICENSE = "None recorded"
_WIKIPEDIA = "Wikipedia contributors"

_CONLL_SOURCES = (
    CONLL_2003,
    Source("Reuters-21578, news of 1987", "Reuters", "Copyright Reuters; research use only"),
    Source("BBC news of 2004", "Greene and Cunningham 2006", "Rights held by the BBC"),
    Source("NTREX, news of 2019", "Microsoft", _NO_LICENSE),
    Source("Worldwide news of 2022", "Shan et al. 2023", _NO_LICENSE),
    Source("MultiCoNER II, Wikipedia", "Fetahu et al. 2023", "CC BY 4.0"),
    Source("CrossNER, Wikipedia", "Liu et al. 2021", MIT),
    Source("A sample of Pile-NER, mixed text", "Zhou et al. 2023", "Non-commercial use only"),
    Source("Ultra-fine entity typing, news and web", "Choi et al. 2018", _NO_LICENSE),
    Source("GUM, mixed genres", "Zeldes 2016", "CC BY, BY-SA or BY-NC-SA, by genre"),
    Source(
        "re3d, reports", "Aleph Insights and Committed Software", "Various, some non-commercial"
    ),
    MINILM,
)
# Each row has the name, the author, the terms and the GitHub repository of a distillation text.
_OPEN_TEXTS = (
    (
        "18F blog",
        "18F, US General Services Administration",
        "US public domain; CC0 1.0",
        "18F/18f.gsa.gov",
    ),
    ("AMALGUM, journal articles", "Authors of MDPI articles", "CC BY 4.0", "gucorpling/amalgum"),
    ("AMALGUM, biographies", _WIKIPEDIA, "CC BY-SA 3.0", "gucorpling/amalgum"),
    (
        "AMALGUM, fiction",
        "Various authors, via Project Gutenberg",
        "The Project Gutenberg License",
        "gucorpling/amalgum",
    ),
    ("AMALGUM, travel guides", "Wikivoyage contributors", "CC BY-SA 3.0", "gucorpling/amalgum"),
    ("Wikinews articles", "Wikinews contributors", "CC BY 2.5", "gucorpling/amalgum"),
    (
        "Changelog podcast transcripts",
        "Changelog Media LLC; Grafana Labs (Big Tent)",
        "CC BY-SA 4.0",
        "thechangelog/transcripts",
    ),
    (
        "Press releases of the US Congress",
        "Offices of members of the US Congress; collected by Derek Willis",
        "MIT (repository)",
        "dwillis/congress-press",
    ),
    (
        "EDGAR, SEC filings",
        "The filing companies; extracted by the AUEB NLP Group",
        "Public records with no stated license, the weakest basis of these sources",
        "nlpaueb/edgar-crawler",
    ),
    (
        "FreshWiki",
        f"{_WIKIPEDIA}; collected by Stanford OVAL",
        "CC BY-SA 4.0",
        "stanford-oval/storm",
    ),
    (
        "GAP, Wikipedia passages",
        f"{_WIKIPEDIA}; collected by Google AI Language",
        "Apache 2.0 (repository); CC BY-SA (Wikipedia)",
        "google-research-datasets/gap-coreference",
    ),
    ("Kubernetes blog", "The Kubernetes Authors", "CC BY 4.0", "kubernetes/website"),
    (
        "Schema-Guided Dialogue",
        "Google Research",
        "CC BY-SA 4.0",
        "google-research-datasets/dstc8-schema-guided-dialogue",
    ),
    (
        "Opinions of the US Supreme Court",
        "US Supreme Court; collected by CourtListener",
        "CC0 1.0",
        "brianwc/bulk_scotus",
    ),
    (
        "Beer Stack Exchange",
        "Stack Exchange users",
        "None stated (repository); CC BY-SA (Stack Exchange)",
        "kevswanberg/beer_tentrr",
    ),
    ("Topical-Chat", "Amazon", "CDLA-Sharing 1.0", "alexa/Topical-Chat"),
    (
        "Wikipedia lead sections",
        f"{_WIKIPEDIA}; collected by Wenhu Chen et al. (HybridQA)",
        "None stated (repository); CC BY-SA (Wikipedia)",
        "wenhuchen/WikiTables-WithLinks",
    ),
)
_WEB_SOURCES = (
    Source("en_core_web_trf", "Explosion", MIT, "https://explosion.ai"),
    MINILM,
    Source("WordNet 3.0", "Princeton University", WORDNET, "https://wordnet.princeton.edu/"),
    *(
        Source(name, author, terms, f"https://github.com/{repository}")
        for name, author, terms, repository in _OPEN_TEXTS
    ),
)
_WEB_TERMS = Terms((MIT, APACHE, WORDNET), _WEB_SOURCES)


@dataclass(frozen=True)
class ReadyMade:
    """A pipeline whose weights come with conll-ner."""

    name: str
    directory: Path
    package_name: str  # the `name` of its meta, which its wheel has after the prefix `en_`
    terms: Terms

    def require_directory(self) -> Path:
        """Return `directory`, or raise if this installation does not have it."""
        if self.directory.is_dir():
            return self.directory
        if RESEARCH_USE not in self.terms.licenses:
            raise UserError(f"{self.directory} is missing. Install conll-ner again.")
        raise UserError(
            f"The pipeline '{self.name}' is for research use only, and this installation of "
            "conll-ner does not include it. Use the pipeline 'web': conll_ner.load(\"web\"), or "
            "--model web. For research, install conll-ner from the root of its checkout."
        )


CATALOG = {
    pipeline.name: pipeline
    for pipeline in (
        ReadyMade(
            DEFAULT_NAME,
            _PACKAGE_DIRECTORY / "ready_made",
            PACKAGE_NAME,
            Terms((RESEARCH_USE,), _CONLL_SOURCES),
        ),
        ReadyMade("web", _PACKAGE_DIRECTORY / "weights/web", "conll_ner_web", _WEB_TERMS),
        ReadyMade(
            "web-fast", _PACKAGE_DIRECTORY / "weights/web-fast", "conll_ner_web_fast", _WEB_TERMS
        ),
    )
}


def get_ready_made(name: str) -> ReadyMade:
    """Return the ready-made pipeline `name`, whatever the working directory contains."""
    if (pipeline := CATALOG.get(DEFAULT_NAME if name == PACKAGE_NAME else name)) is None:
        raise UserError(
            f"There is no ready-made pipeline {quote_value(name)}. Choose from: "
            f"{', '.join(CATALOG)}. For a directory or an installed package, call spacy.load."
        )
    return pipeline


def find_ready_made(model: str) -> ReadyMade | None:
    """Return the ready-made pipeline that a command's argument `model` names, if any.

    A pipeline directory of the same name takes precedence. Any other directory is ignored.
    """
    is_ready_made = model == PACKAGE_NAME or (model in CATALOG and not has_pipeline_files(model))
    return get_ready_made(model) if is_ready_made else None


def has_pipeline_files(directory: str) -> bool:
    """Return whether `directory` is a spaCy pipeline, which may be damaged."""
    return any(Path(directory, name).is_file() for name in ("meta.json", "config.cfg"))
