"""ChatterBot's YAML: `conversations`, each a list of turns."""

from collections.abc import Iterator

import yaml

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile


def recognises(file: InputFile) -> bool:
    return file.suffix in (".yml", ".yaml")


def read(file: InputFile) -> Iterator[TextLine]:
    # Events leave every value a string and expand no alias.
    depth, key, conversation = 0, "", 0
    try:
        for event in yaml.parse(file.text(), yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                conversation += depth == 3
                if depth > size_limits.NESTING:
                    raise file.fault(f"Values are nested over {size_limits.NESTING} deep", "Flatten them.")
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            elif isinstance(event, yaml.ScalarEvent) and depth == 1:
                key = event.value
            elif isinstance(event, yaml.ScalarEvent) and key == "conversations":
                conversation += depth == 2
                yield TextLine(event.value, document=f"{file.stem}#{conversation}")
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"Not valid YAML ({getattr(error, 'problem', None) or 'a character is not allowed'})"
        raise file.fault(problem, "Mend the line.", mark.line + 1 if mark else None) from None
    if not conversation:
        raise file.fault(
            "There are no conversations", "List them under `conversations:`, each a list of turns."
        )
