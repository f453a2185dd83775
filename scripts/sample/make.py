"""Writes assets/sample from the sentence patterns and word lists beside this file.

The patterns and names of the dev and test splits do not occur in the train split.
"""

import random
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

DIRECTORY = Path(__file__).parent
ARTICLE_COUNTS = {"train": 260, "dev": 30, "test": 30}
HELD_OUT_SPLITS = {8: "dev", 9: "test"}  # by the index of a pattern or name, modulo 10
PATTERN_ITEM = re.compile(r"\[(\w+) ([^\]]+)\]|(\S+)")

Row = tuple[str, str, str]  # word, POS tag, entity tag


def select_items(items: Sequence[str], split: str) -> list[str]:
    """Return the `items` that belong to `split`."""
    return [item for i, item in enumerate(items) if HELD_OUT_SPLITS.get(i % 10, "train") == split]


def format_tag(label: str | None, index: int) -> str:
    """Return the IOB2 tag of token `index` in a span with `label`."""
    return f"{'I' if index else 'B'}-{label}" if label else "O"


def tag_words(text: str, pos: str, label: str | None = None) -> list[Row]:
    """Return the rows of `text`, an entity if it has a `label`. `word/TAG` overrides `pos`."""
    rows = []
    for i, item in enumerate(text.split()):
        word, _, explicit_pos = item.partition("/")
        rows.append((word, explicit_pos or pos, format_tag(label, i)))
    return rows


class ArticleGenerator:
    """Generates the articles of one split in CoNLL-2003's format, seeded by its name."""

    def __init__(self, split: str) -> None:
        self.random = random.Random(split)
        words = tomllib.loads((DIRECTORY / "words.toml").read_text(encoding="utf-8"))
        self.word_lists = {}
        for key, text in (words["names"] | words["shared"]).items():
            items = re.split(r",\s+", text.strip())
            self.word_lists[key] = select_items(items, split) if key in words["names"] else items
        lines = (DIRECTORY / "patterns.txt").read_text(encoding="utf-8").splitlines()
        self.patterns = select_items([line for line in lines if line and line[0] != "#"], split)

    def draw(self, key: str) -> str:
        return self.random.choice(self.word_lists[key])

    def fill_slot(self, slot: str) -> list[Row]:
        choice = self.random.choice
        match slot:
            case "PER":
                return tag_words(f"{self.draw('first')} {self.draw('last')}", "NNP", "PER")
            case "NAME":
                return tag_words(self.draw(choice(["last", "last", "first"])), "NNP", "PER")
            case "ORG":
                template, brand, city, real = map(self.draw, ("form", "brand", "city", "company"))
                invented = template.replace("_", brand).replace("@", city)
                names = [invented, invented, real, real, self.draw("brand")]
                return tag_words(choice(names), "NNP", "ORG")
            case "BODY":
                return tag_words(self.draw("body"), "NNP", "ORG")
            case "TEAM":
                return tag_words(f"{self.draw('city')} {self.draw('club')}", "NNP", "ORG")
            case "LOC":
                return self.fill_slot(choice(["CITY", "COUNTRY", "REGION"]))
            case "CITY" | "COUNTRY" | "REGION" | "UNION":
                return tag_words(self.draw(slot.lower()), "NNP", "LOC")
            case "NATION":
                return tag_words(self.draw("nationality"), "JJ", "MISC")
            case "EVENT":
                return tag_words(self.draw("event"), "NNP", "MISC")
            case "N":
                return tag_words(choice([str(self.random.randint(2, 95)), self.draw("n")]), "CD")
        pos = "NNP" if slot.istitle() else "NNS" if slot[-1] == "s" else "NN"
        return tag_words(self.draw(slot), pos)

    def generate_sentence(self, pattern: str) -> str:
        lines = []
        for chunk, inside, outside in PATTERN_ITEM.findall(pattern):
            rows = [
                row
                for item in (inside or outside).split()
                for row in (self.fill_slot(item[1:-1]) if item[0] == "{" else tag_words(item, item))
            ]
            for i, (word, pos, entity) in enumerate(rows):
                lines.append(f"{word} {pos} {format_tag(chunk, i)} {entity}\n")
        text = "".join(lines)
        return text[0].upper() + text[1:]

    def generate_article(self) -> str:
        patterns = self.random.sample(self.patterns, self.random.randint(3, 10))
        return "\n".join(["-DOCSTART- -X- -X- O\n", *map(self.generate_sentence, patterns)])


def generate_split(split: str) -> str:
    """Return the content of the file of `split`."""
    generator = ArticleGenerator(split)
    return "\n".join(generator.generate_article() for _ in range(ARTICLE_COUNTS[split]))


if __name__ == "__main__":
    for name in ARTICLE_COUNTS:
        target = DIRECTORY.parent.parent / "assets" / "sample" / f"{name}.conll"
        target.write_text(generate_split(name), encoding="utf-8", newline="\n")
