"""Progress bars for calls into the engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Takes the number of completed units.
type ProgressCallback = Callable[[int], object]

#: Unless `verbose` is set, a call that takes less time shows no bar.
PROGRESS_DELAY_SECONDS = 2.0


@contextmanager
def create_progress_bar(
    total: int,
    unit: str,
    *,
    show: bool,
    delay: float = 0.0,
    may_stop_early: bool = False,
    get_status: Callable[[], str] = str,
) -> Iterator[ProgressCallback | None]:
    """Yield the callback that updates a new bar, or None unless `show` is true.

    The bar appears only after `delay` seconds. It ends at `total`, unless `may_stop_early`.
    The text of `get_status` follows its counts.
    """
    if not show:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, delay=delay) as bar:

        def update_bar(completed_count: int) -> None:
            bar.set_postfix_str(get_status(), refresh=False)
            bar.update(completed_count - bar.n)

        yield update_bar
        if not may_stop_early:
            bar.update(total - bar.n)
