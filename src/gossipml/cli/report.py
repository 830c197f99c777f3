"""What the user sees: progress on stderr, a summary on stdout."""

import argparse
import contextlib
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from gossipml.errors import ROWS_LOST
from gossipml.network.world import launched_rank, launched_size, speaks

LOG_SECONDS = 5


def _launchers_terminal() -> str | None:
    """A launcher pipes its ranks' stderr and holds back unfinished lines, so a bar must go around it."""
    device = os.path.realpath(f"/proc/{os.getppid()}/fd/2")
    usable = device.startswith(("/dev/pts/", "/dev/tty")) and os.access(device, os.W_OK)
    return device if usable and launched_size() > 1 else None


@contextlib.contextmanager
def progress(most: int | None, unit: str = "iteration") -> Iterator[Callable[..., None]]:
    """A function to call with the state after each iteration, or with the state and the count so far.

    It draws a bar on a terminal, and writes a line now and then in a log.
    """
    name = "iteration {n}" if unit == "iteration" else "{n}%"
    counter = name + " of at most {total}" * (unit == "iteration" and most is not None)
    device = _launchers_terminal()
    if launched_rank() == 0 and (device or sys.stderr.isatty()):
        with contextlib.ExitStack() as stack:

            @functools.cache  # not before the first iteration: this process may only launch ranks
            def bar() -> Any:
                from tqdm import tqdm

                screen = stack.enter_context(open(device, "w")) if device else sys.stderr
                layout = counter + " |{bar}|" * (most is not None) + " {elapsed}{postfix}"
                return stack.enter_context(
                    tqdm(
                        total=most,
                        file=screen,
                        bar_format=layout,
                        leave=False,
                        ncols=80 if unit == "iteration" else 100,
                        nrows=24,
                    )
                )

            def advance(state: str, reached: int | None = None) -> None:
                bar().set_postfix_str(state, refresh=False)
                bar().update(1 if reached is None else reached - bar().n)

            yield advance
        return
    count, last_line = 0, -float("inf")

    def log(state: str, reached: int | None = None) -> None:
        nonlocal count, last_line
        count += 1
        if time.monotonic() - last_line >= LOG_SECONDS:
            last_line = time.monotonic()
            place = name.format(n=count if reached is None else reached)
            print(f"{place}: {state}", file=sys.stderr, flush=True)

    yield log


def conclude(
    summary: dict[str, Any], lines: list[str], as_json: bool, warning: str | None = None
) -> None:
    if speaks():
        for each in filter(None, [*summary.get("warnings", ()), warning]):
            print(f"gossipml: warning: {each}", file=sys.stderr)
        text, encoding = "\n".join(lines), sys.stdout.encoding or "utf-8"
        print(
            json.dumps(summary) if as_json else text.encode(encoding, "replace").decode(encoding),
            flush=True,
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def where(summary: dict[str, Any]) -> str:
    return counted(summary["n_ranks"], "simulated node" if "virtual_seconds" in summary else "rank")


def costs(summary: dict[str, Any]) -> str:
    virtual = summary.get("virtual_seconds")
    return (
        f"read {summary['read_seconds']:.2f} s, computed {summary['fit_seconds']:.2f} s"
        + (f" ({virtual:.3g} s on the simulated clock)" if virtual else "")
        + f"; a rank sent {summary['messages_per_rank']:,.0f} messages, "
        f"{summary['bytes_per_rank'] / 1e6:,.1f} MB"
    )


def conclude_job(
    flags: argparse.Namespace, summary: dict[str, Any], lines: list[str], warning: str | None = None
) -> int:
    """Like `conclude`, telling of lost ranks. Returns the exit status."""
    lost, private = summary["lost_ranks"], "{rank}" in flags.data
    if flags.output not in (None, os.devnull):
        lines = [*lines, f"wrote {flags.output}"]
    if lost:
        spans = ", ".join(
            f"{start} to {stop - 1}" for start, stop in summary.get("missing_rows", [])
        )
        fate = (
            "their rows are missing" + f" ({spans})" * bool(spans)
            if private
            else "the others took over their rows"
        )
        lines = [*lines, f"lost ranks {', '.join(map(str, lost))}: {fate}"]
    if summary["resumed"]:
        lines = [f"resumed from {flags.checkpoint}", *lines]
    conclude(summary, lines, flags.json, warning)
    return ROWS_LOST if lost and private else 0
