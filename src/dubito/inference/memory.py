"""Refuse a request that cannot fit in memory, before any of it is allocated."""

from dubito.common.memory import GIB, TooLarge, capacity, need_address_space
from dubito.inference.density import Data
from dubito.inference.plan import Plan
from dubito.inference.programs import DRAWS_PER_CHUNK


def check(plan: Plan, data: Data, workers: int) -> None:
    model, block_rows = plan.models[0], data.rows.x.shape[-1]
    active = min(workers, plan.chains)
    # In floats of four bytes. Draws are copied twice on their way into the posterior.
    needs = {
        "draws or chains": 3 * plan.chains * plan.schedule.draws * model.draw_size,
        "the widths in hidden": model.draw_size
        * (8 * plan.chains + (2 * DRAWS_PER_CHUNK + 30) * active)
        + 4 * active * block_rows * sum(model.network.hidden),
        "the number of rows or columns": 6 * data.rows.x.size,
    }
    total = 4 * sum(needs.values()) + GIB / 2
    if total > capacity():
        largest, second = sorted(needs, key=needs.__getitem__, reverse=True)[:2]
        raise TooLarge(
            f"This fit needs about {total / GIB:,.1f} GiB of memory, for {model.network.size:,} "
            f"parameters and {plan.chains * plan.schedule.draws:,} draws, and there is "
            f"{capacity() / GIB:,.1f} GiB. Lower {largest}, or else {second}."
        )
    need_address_space(4 * sum(needs.values()) + GIB / 16, "This fit")
