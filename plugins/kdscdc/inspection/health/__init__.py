"""What is wrong with a pipeline, and what mends it. Start at `find_problems`, which asks each stretch's file."""

from dataclasses import replace

from more_itertools import map_reduce

from kdscdc.db.accepted_losses import accepted_losses
from kdscdc.db.read_only import read_only
from kdscdc.db.warehouse import Warehouse
from kdscdc.inspection.commands import command
from kdscdc.inspection.health import clocks, documents, links, messages, queues, redshift, rows, source, targets
from kdscdc.inspection.health.problem import Problem
from kdscdc.inspection.status import Status


def find_problems(warehouse: Warehouse, status: Status) -> list[Problem]:
    """Each problem of the pipeline. The unhealthy ones come first."""
    with read_only(warehouse.connection):
        return _find_problems(warehouse, status)


def _find_problems(warehouse: Warehouse, status: Status) -> list[Problem]:
    accepted, found = accepted_losses(warehouse), []
    for part in (queues, messages, rows, source, targets, clocks, links, documents, redshift):
        for problem in part.problems(warehouse, status):
            if (loss := problem.loss) and loss.name in accepted and loss.newest <= accepted[loss.name]:
                problem = replace(problem, unhealthy=False, text=f"Accepted: {problem.text}", loss=None)
            elif loss:
                accept = command("accept", loss.name, pipeline=warehouse.pipeline.name)
                problem = replace(problem, remedy=f"{problem.remedy} To live with it instead, run {accept}.")
            found.append(problem)
    return sorted(_said_once(found), key=lambda problem: not problem.unhealthy)


def _said_once(problems: list[Problem]) -> list[Problem]:
    """Targets that are edited together fail together, in the same words."""
    alike = map_reduce(problems, lambda each: (each.text, each.remedy)).values()
    return [replace(same[0], targets=[name for each in same for name in each.targets]) for same in alike]
