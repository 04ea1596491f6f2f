"""A parent made ready to have subsets chosen from it."""

from dataclasses import dataclass, replace

from coreset.dataset.census import Census, take_census
from coreset.dataset.choosing import Outcome, choose
from coreset.dataset.marks import Marks
from coreset.dataset.parent import Fitted, Parent
from coreset.dataset.parts import Encoding, Part
from coreset.dataset.passes import Passes
from coreset.dataset.planning import Plan, Seed, make_plan
from coreset.dataset.roles import find_roles
from coreset.dataset.targeting import Target
from coreset.options import Model, Resources, Scoring
from coreset.runtime.device import means_of
from coreset.search.quotas import Demand

_BYTES_A_LISTED_ROW = 11


@dataclass(frozen=True)
class Task:
    """One subset to choose."""

    demand: Demand
    way: str
    trials: int
    seed: Seed
    scoring: Scoring
    marks: Marks
    target: Target | None = None


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    plan: Plan
    census: Census


class Job:
    """Holds the encoded partitions that fit in memory, so that several subsets cost one reading."""

    def __init__(self, parent: Parent, fitted: Fitted, resources: Resources, model: Model, rings: bool, listed: int):
        """`listed` is how many rows' numbers will be held at once."""
        roles = find_roles(parent, fitted.reference.space, rings)
        self.fitted, self.resources = fitted, resources
        self.encoding = Encoding(parent.table, fitted.reference, fitted.sources, means_of(model, resources), roles)
        self.passes: Passes[Part] = self.encoding.passes(resources, _BYTES_A_LISTED_ROW * listed)

    def count(self, marks: Marks | None = None, target: Target | None = None) -> Census:
        """The first census also completes the model with the parent's frequency vectors, and caches it."""
        census = take_census(self.passes, self.encoding, marks, target.likeness if target else None)
        if self.encoding.reference.counts is None:
            self.encoding = replace(self.encoding, reference=self.fitted.counted(census.counts, self.resources))
        return census

    def run(self, task: Task, census: Census | None = None) -> Done:
        """`census` is one already taken with the task's marks and target."""
        census, passes = census or self.count(task.marks, task.target), self.passes
        plan = make_plan(passes, census, task.demand, task.marks, task.target, task.seed)
        if self.encoding.roles.group:
            from coreset.dataset.grouping import choose_groups

            outcome = choose_groups(passes, plan, census, self.encoding, task.scoring, task.trials, task.way)
        else:
            is_plain = not self.encoding.roles.weights and not plan.quotas.bent and task.marks.excluded_count
            wanted = census.counts if is_plain else None
            outcome = choose(passes, plan, self.encoding.reference, wanted, task.scoring, task.trials, task.way)
        return Done(outcome, plan, census)
