"""The common ground of every table of settings."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from duplex_vocab.errors import InputError


class Settings(BaseModel):
    """Refuses unknown keys; a field's docstring is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Settings from a command's options or a function's arguments; None means the default."""
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
        mend = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".")
        raise InputError(f"Bad value {fault['input']!r} for {'.'.join(map(str, fault['loc']))}", f"{mend}.")
