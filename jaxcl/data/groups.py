"""Names a group of examples in text: `truck`, `gender=F`, or `attorney&gender=F`."""

from collections.abc import Mapping, Sequence

from jaxcl.data.labels import clean_text, find_column
from jaxcl.runtime.errors import unknown


def conditions(group: str, class_names: Mapping[str, Sequence[str]], label: str) -> dict[str, int]:
    """Gives the value that `group` asks of each column. A bare value is a class of `label`."""
    found = {}
    for condition in [group] if group in class_names[label] else group.split("&"):
        header, _, value = map(clean_text, condition.partition("="))
        if clean_text(condition) in class_names[label] or not value:
            header, value = label, clean_text(condition)
        column = find_column(f"column in {group!r}", header, class_names)
        if value not in class_names[column]:
            raise unknown(f"value of {column}", value, class_names[column])
        found[column] = class_names[column].index(value)
    return found
