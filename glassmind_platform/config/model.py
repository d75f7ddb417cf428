"""The sections of `glassmind.toml`. An empty file is valid."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from glassmind_platform.config.builds import MetricBlock, WaiverBlock
from glassmind_platform.config.claims import ClaimBlock
from glassmind_platform.config.operations import Alerts, Schedule, Service
from glassmind_platform.config.reflection import ReflectionSettings
from glassmind_platform.config.values import JsonData, Seconds, Section, Text

_BUCKET = re.compile(r"s3://[a-z0-9][a-z0-9.-]+(/[\w!.=()-]+)*/?", re.ASCII)


def is_bucket(place: str) -> bool:
    return place.startswith("s3://")


class Governance(Section):
    selfmodel_binding: bool = True
    policy: JsonData = {}
    chunking_version: Text = "not_applicable"


class Storage(Section):
    inbox: Text = "inbox"
    lake: Text = "lake"

    @field_validator("inbox", "lake")
    @classmethod
    def _is_a_place(cls, place: str) -> str:
        if "\0" in place or ("://" in place and not _BUCKET.fullmatch(place)):
            raise ValueError('is neither a folder nor a bucket. Write a path, or "s3://bucket/prefix"')
        if os.path.expanduser(place).startswith("~"):  # noqa: PTH111 - Path's own raises instead
            raise ValueError("begins with the home of a user who does not exist. Write the whole path")
        return place.rstrip("/") if is_bucket(place) else place

    @model_validator(mode="after")
    def _are_apart(self) -> Self:
        if f"{self.inbox}/".startswith(f"{self.lake}/") or (
            is_bucket(self.lake) and self.lake.startswith(f"{self.inbox}/")
        ):
            raise ValueError("has the inbox and the lake inside one another. Give each a place of its own")
        return self


class Compute(Section):
    scheduler: Text | None = None


class EvidenceSettings(Section):
    settle: Seconds = 86_400
    silence: Seconds = 7 * 86_400


class Traces(Section):
    tags: dict[Text, Text] = {}
    """For each tag, the attribute that it is taken from."""
    version: list[Text] = ["service.version", "model", "prompt", "tools"]
    wait: Seconds = 120
    only_digests: bool = False

    @field_validator("tags", mode="before")
    @classmethod
    def _named_as_their_attributes(cls, tags: Any) -> Any:
        is_a_list = isinstance(tags, list) and all(isinstance(each, str) for each in tags)
        return {each: each for each in tags} if is_a_list else tags


class Redaction(Section):
    patterns: list[Text] = []
    keys: list[Text] = []

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for number, pattern in enumerate(patterns, start=1):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"is not a regular expression at entry {number}: {error}") from None
        return patterns


class SuiteBlock(Section):
    command: Annotated[list[str], Field(min_length=1)]
    timeout: Annotated[Seconds, Field(gt=0)] = 3600
    every: Annotated[Seconds, Field(gt=0)] | None = None
    agent: Text | None = None
    profile: dict[str, JsonData] = {}
    ok_exit_codes: list[int] | None = None

    @field_validator("command")
    @classmethod
    def _knows_its_placeholders(cls, command: list[str]) -> list[str]:
        if near_miss := re.search(r"(?<!\$)\{(out\w+|agent\w+)\}", " ".join(command)):
            raise ValueError(f"holds {near_miss[0]}. Only {{out}} and {{agent}} are filled in")
        return command


class Trust(Section):
    gate_keys: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = []


class Config(Section):
    governance: Governance = Field(default_factory=Governance)
    claim: list[ClaimBlock] = []
    waiver: list[WaiverBlock] = []
    metric: dict[str, MetricBlock] = {}
    suite: dict[str, SuiteBlock] = {}
    storage: Storage = Field(default_factory=Storage)
    compute: Compute = Field(default_factory=Compute)
    evidence: EvidenceSettings = Field(default_factory=EvidenceSettings)
    traces: Traces = Field(default_factory=Traces)
    redaction: Redaction = Field(default_factory=Redaction)
    trust: Trust = Field(default_factory=Trust)
    alerts: Alerts = Field(default_factory=Alerts)
    schedule: Schedule = Field(default_factory=Schedule)
    service: Service = Field(default_factory=Service)
    reflection: ReflectionSettings = Field(default_factory=ReflectionSettings)

    @model_validator(mode="after")
    def _ids_are_unique(self) -> Self:
        seen = set()
        for block in self.claim:
            if (block.agent, block.id) in seen:
                raise ValueError(
                    f'declares claim "{block.id}" twice for agent "{block.agent}".\nGive each its own id'
                )
            seen.add((block.agent, block.id))
        return self
