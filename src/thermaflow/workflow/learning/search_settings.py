"""What a search looks for, and the Makers that its picks meet."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from thermaflow.engines.base import Engine
from thermaflow.errors import InputError
from thermaflow.properties.base import PropertyMaker
from thermaflow.settings import check_keys
from thermaflow.workflow.learning.conditions import Condition
from thermaflow.workflow.learning.step import LearningStep
from thermaflow.workflow.learning.table import Columns, stored_columns

QUICK, FULL, ANCHORED = "quick", "computed", "anchored"  # its stages
ESTIMATES = "estimates"  # the property that is cheap enough for any pool
STARTING_POINTS = ("relaxation", "polymorph")


@dataclass(kw_only=True)
class Search(LearningStep):
    """Search the campaign's materials for the highest or lowest `target`.

    predictors, estimate: their properties are computed for every material first, and the others
        only for the chosen ones. The search starts from the `estimate`, and learns its error.
    where: conditions such as "bulk_modulus > 100", which a material must meet.
    budget: counts every material tried, the `start` included.
    quick: the search uses the target's `quick` preset, with these settings if it is a mapping.
    confirm: this many leaders end up computed with the campaign's own settings.
    anchoring: as a campaign's, for those leaders alone.
    """

    budget: Annotated[int, Field(ge=3)]
    predictors: list[str] = field(default_factory=lambda: ["composition"])
    estimate: str | None = None
    where: list[str] = field(default_factory=list)
    start: Annotated[int, Field(ge=3)] = 5
    batch: Annotated[int, Field(ge=1)] = 1
    goal: Literal["max", "min"] = "max"
    acquisition: Literal["z_score", "expected_improvement"] = "expected_improvement"
    log: bool = False
    sampling: Literal["pca", "kriging", "both"] = "kriging"
    components: Annotated[int, Field(ge=1)] = 2
    quick: bool | dict[str, Any] = False
    confirm: Annotated[int, Field(ge=0)] = 0
    anchoring: Any = None  # an engine, once the step is read
    shortlist: Annotated[int, Field(ge=0)] = 0
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9
    seed: Annotated[int, Field(ge=0)] = 0

    method: ClassVar[str] = "kriging"
    revision: ClassVar[int] = 2
    chooses_materials: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if isinstance(self.where, str):
            self.where = [self.where]
        super().__post_init__()

    @property
    def conditions(self) -> list[Condition]:
        return [Condition.read(text) for text in self.where]

    def cheap(self, makers: Sequence[PropertyMaker]) -> set[str]:
        """The properties that every material gets, with those that they start from."""
        columns = Columns(makers)
        names = [*stored_columns(self.predictors), *filter(None, [self.estimate])]
        kinds = {columns[name].maker.kind for name in names}
        kinds |= {columns[each.column].maker.kind for each in self.conditions} & {ESTIMATES}
        return kinds and {*kinds, *STARTING_POINTS}

    def stages(self, makers: Sequence[PropertyMaker]) -> dict[str, list[PropertyMaker]]:
        """The Makers that a material meets on its way up. The search itself uses the first."""
        columns, stages = Columns(makers), {FULL: list(makers)}
        target = columns[self.target].maker
        needed = {*STARTING_POINTS, target.kind}
        if self.quick is not False:
            changes: dict[str, Any] = {"preset": "quick"}
            changes |= {} if self.quick is True else self.quick
            own = [each.name for each in dataclasses.fields(target)]
            check_keys(changes, [name for name in own if name in target.recipe()], "quick setting")
            if "temperatures" in changes:
                raise InputError("`quick` has the campaign's temperatures")
            quick = dataclasses.replace(target, **changes)
            kinds = needed | self.cheap(makers)
            kinds |= {columns[each.column].maker.kind for each in self.conditions}
            first = [quick if each is target else each for each in makers if each.kind in kinds]
            stages = {QUICK: first} | stages
        if self.anchoring is not None:
            stages[ANCHORED] = [_on(self.anchoring, each) for each in makers if each.kind in needed]
        return stages

    def settings(self) -> dict[str, Any]:
        return vars(self) | {"anchoring": self.anchoring and self.anchoring.id}

    def check_installed(self) -> None:
        if self.anchoring is not None:
            self.anchoring.check_installed()


def _on(engine: Engine | None, maker: Any) -> Any:
    """The Maker with this engine, which its upstream Makers then follow."""
    inner = {k: _on(None, v) for k, v in vars(maker).items() if k.endswith("_maker")}
    return dataclasses.replace(maker, engine=engine, **inner)
