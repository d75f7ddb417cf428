"""The `[[waiver]]` and `[metric.NAME]` blocks, which `glassmind check` reads."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from glassmind_platform.config.values import Section, Text, Where


class WaiverBlock(Section):
    suite: Text
    agent: Text | None = None
    metric: Text | None = None
    samples: list[Text] = []
    where: Where = {}
    reason: Text
    expires: date

    @field_validator("samples", mode="before")
    @classmethod
    def _are_ids(cls, samples: Any) -> Any:
        return (
            [str(each) if type(each) is int else each for each in samples]
            if type(samples) is list
            else samples
        )

    @field_validator("expires", mode="before")
    @classmethod
    def _is_a_day(cls, written: Any) -> date:
        try:
            return date.fromisoformat(str(written))
        except ValueError:
            raise ValueError("is not a day. Write its last one, like expires = 2027-03-31") from None

    @model_validator(mode="after")
    def _says_what_and_why(self) -> Self:
        if bool(self.samples) == bool(self.where):
            raise ValueError(
                f"names {'both samples and a slice' if self.samples else 'no sample'}.\n"
                'Write either samples = ["an id"] or where = { tag = "a value" }'
            )
        if not self.reason.strip():
            raise ValueError("gives no reason.\nSay why these samples may fall")
        return self


class MetricBlock(Section):
    better: Literal["higher", "lower"] | None = None
    tolerance: Annotated[float, Field(ge=0, le=1e15)] | None = None
    gate: bool = True
