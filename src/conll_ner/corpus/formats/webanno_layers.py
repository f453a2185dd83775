"""Selects the columns of a WebAnno TSV 3 file that hold the entity labels."""

from typing import NamedTuple

from ..input_file import InputFile, describe_option
from ..standoff.annotation import NO_LABEL

_FIRST_COLUMN = 3  # after a token's number, offsets and text
_BUILT_IN_PREFIXES = ("de.tudarmstadt.ukp.", "org.dkpro.")
_LABEL_FEATURES = ("value", "label", "type", "tag", "category", "class", "entity", "entitytype")


class Layers(NamedTuple):
    name: str | None
    default_labels: dict[int, str]  # by column: the label of a span that has no value


class _Feature(NamedTuple):
    column: int
    layer: str
    name: str  # empty if the layer has no features
    is_custom: bool

    def __str__(self) -> str:
        return f"{self.layer}.{self.name}".removesuffix(".")


def select_layers(file: InputFile, lines: list[str]) -> Layers:
    """Return the source of the labels. An export lists only the layers that its document uses."""
    features = _list_features(lines)
    if choice := file.options.tag_column:
        candidates = [f for f in features if choice in (str(f), f.layer, f.name, str(f.column + 1))]
    else:
        custom = [f for f in features if f.is_custom and "." not in f.name]  # not a slot
        entities = [f for f in features if str(f) == "NamedEntity.value"]
        candidates = entities or [f for f in custom if f.name] or custom
    if not candidates:
        found = f", only {', '.join(map(str, features))}" * bool(features)
        file.add_note(f"No layer {choice or 'of entities'}{found}", 2)
        return Layers(None, {})
    if not any(feature.name for feature in candidates):
        file.add_note("The layers have no features, so their names are the labels")
        return Layers("the layers' names", {f.column: f.layer for f in candidates})
    labeled = [f for f in candidates if f.name.lower() in (*_LABEL_FEATURES, f.layer.lower())]
    labeled_layers = {feature.layer for feature in labeled}
    first, *others = labeled + [f for f in candidates if f.layer not in labeled_layers]
    if others:
        raise file.create_error(
            2,
            f"{' and '.join(map(str, [first, *others]))} could each hold the labels.",
            f"To choose one, {describe_option('tag-column', str(first))}.",
        )
    file.add_note(f"The labels are those of {first}")
    return Layers(str(first), {first.column: NO_LABEL})


def _list_features(lines: list[str]) -> list[_Feature]:
    features: list[_Feature] = []
    for line in lines:
        if line.startswith("#T_SP="):
            path, *names = line.removeprefix("#T_SP=").strip().split("|")
            layer, is_custom = path.rpartition(".")[2], not path.startswith(_BUILT_IN_PREFIXES)
            for name in names or [""]:
                features.append(_Feature(_FIRST_COLUMN + len(features), layer, name, is_custom))
    return features
