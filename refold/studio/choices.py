"""What the page has chosen for previews, runs and deploys."""

import datetime as dt
from typing import Self

from msgspec.structs import asdict
from pydantic import BaseModel

from refold.runs.history.recording import RunRequest
from refold.streams.versions import Settings


class Choices(BaseModel):
    profile: str | None = None
    parameters: dict[str, str] = {}
    as_of: dt.date | None = None
    report: bool = False
    withheld: list[str] = []  # parameters that were set but not kept, as they may be secrets

    def to_run(self) -> RunRequest:
        return RunRequest(self.profile, self.parameters, self.as_of or dt.date.today(), self.report)

    @classmethod
    def of(cls, deployed: Settings) -> Self:
        parameters = {
            name: value if isinstance(value, str) else ",".join(value)
            for name, value in deployed.parameters.items()
            if name not in deployed.withheld
        }
        return cls(**asdict(deployed) | {"parameters": parameters})
