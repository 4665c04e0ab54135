"""What a request may say about its captions, in its query or its JSON."""

from typing import Annotated, Any, Literal, Self

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError, field_validator

MAX_WITHOUT = 1000
MAX_WORD_LENGTH = 200


class Switches(BaseModel):
    """None leaves a switch as the server has it."""

    detail: Literal["brief", "normal", "full"] | None = None
    neutral: bool | None = None
    read_text: bool | None = None
    without: list[Annotated[str, Field(max_length=MAX_WORD_LENGTH)]] = Field(default=[], max_length=MAX_WITHOUT)

    @field_validator("without", mode="before")
    @classmethod
    def _split_at_commas(cls, words: Any) -> Any:
        if isinstance(words, str):
            return [word.strip() for word in words.split(",", MAX_WITHOUT) if word.strip()]
        return [] if words is None else words

    @classmethod
    def from_query(cls, request: Request) -> Self:
        check_query(request, *cls.model_fields)
        query = request.query_params
        try:
            return cls.model_validate(dict(query) | {"without": ",".join(query.getlist("without"))})
        except ValidationError as error:
            raise bad_request(error) from None

    def joined(self, other: "Switches | None") -> "Switches":
        """The other's switches win, and the words of both are left out."""
        if other is None:
            return self
        given = other.model_dump(include=set(Switches.model_fields), exclude_none=True)
        return self.model_copy(update=given | {"without": self.without + other.without})

    def over(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """The options for `Captioner`. One that is off is not passed, since not every model knows it."""
        options = defaults | self.model_dump(include=set(Switches.model_fields), exclude_none=True)
        options["without"] = [*(defaults.get("without") or ()), *self.without]
        return {name: value for name, value in options.items() if value or name not in Switches.model_fields}


def check_query(request: Request, *known: str) -> None:
    if unknown := [name for name in request.query_params if name not in known]:
        raise HTTPException(400, f"There is no option {unknown[0]!r}. This route takes: {', '.join(known) or 'none'}.")


def bad_request(error: ValidationError) -> HTTPException:
    fault = max(error.errors(include_input=False), key=lambda each: len(each["loc"]))
    place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part)) or "body"
    return HTTPException(400, f"The request's {place} is wrong. {fault['msg'].removeprefix('Value error, ')}.")
