"""Run a study's many fits on any executor, keeping each one that finishes."""

import hashlib
import itertools
import json
import os
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from covertly.fitting.writing import replacing
from covertly.models.errors import check_seed

_QUEUED = 256  # jobs, each of which holds a data set
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Runner:
    """How a study runs.

    Args:
        seed: The same seed gives the same result, however many workers there are.
        executor: Any `concurrent.futures` executor, or a Dask client. The default uses every core.
        out: A folder in which each finished fit is kept. The same call then resumes where it stopped.
        progress: Whether to show a progress bar on standard error.
    """

    def __init__(
        self,
        seed: int | None = None,
        executor: Any = None,
        out: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        self.executor: Executor | None = (
            executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        )
        self.folder, self.progress = Path(out) / "finished" if out else None, progress
        if seed is None:  # a study that resumes needs the seed that it began with
            kept = self._kept("seed")
            seed = secrets.randbits(31) if kept is None else kept
            self._keep("seed", seed)
        self.seed = check_seed(seed) or 0

    def generator(self, *place: int) -> np.random.Generator:
        """Random numbers that depend only on the seed and on their place in the study."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))

    def seed_for(self, *place: int) -> int:
        return int(self.generator(*place, 0, 0).integers(2**31))

    def run(self, function: Callable[..., Any], work: Iterable[tuple[Any, ...]], total: int) -> list[Any]:
        """`function(*arguments)` for each, in order. What it returns must suit JSON."""
        results: dict[int, Any] = {}
        running: dict[Future[Any], tuple[int, str]] = {}
        compiled = set()
        with ExitStack() as stack:
            bar = Progress(
                *Progress.get_default_columns(),
                MofNCompleteColumn(),
                console=Console(stderr=True),
                disable=not self.progress,
            )
            task = stack.enter_context(bar).add_task("Fitting", total=total)
            executor: Any = self.executor or loky.ProcessPoolExecutor(loky.cpu_count(), env=_ONE_THREAD)
            if self.executor is None:
                stack.callback(executor.shutdown, kill_workers=True)
            stack.callback(lambda: [future.cancel() for future in running])

            def finish(index: int, name: str, result: Any) -> None:
                results[index] = json.loads(json.dumps(result))
                self._keep(name, result)
                bar.advance(task)

            def collect(timeout: float | None) -> None:
                for future in wait(running, timeout, FIRST_COMPLETED).done:
                    finish(*running.pop(future), future.result())

            for index, arguments in enumerate(work):
                name = _fingerprint(function, arguments) if self.folder else ""
                if (kept := self._kept(name)) is not None:
                    results[index] = kept
                    bar.advance(task)
                elif (kind := repr(arguments[0])) not in compiled:
                    # Each model's first fit runs here, so that the workers find its code on disk.
                    compiled.add(kind)
                    finish(index, name, function(*arguments))
                else:
                    running[executor.submit(function, *arguments)] = index, name
                collect(None if len(running) >= _QUEUED else 0)
            while running:
                collect(None)
        return [results[index] for index in sorted(results)]

    def _kept(self, name: str) -> Any:
        if self.folder:
            with suppress(FileNotFoundError, ValueError):
                return json.loads((self.folder / f"{name}.json").read_bytes())
        return None

    def _keep(self, name: str, value: Any) -> None:
        if self.folder:
            with replacing(self.folder / f"{name}.json") as draft:
                draft.write_text(json.dumps(value))


def _fingerprint(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    """A name for a job from all that decides its result, so that a changed study never reuses it."""
    digest = hashlib.sha256(f"{version('covertly')} {function.__qualname__}".encode())
    for argument in itertools.chain.from_iterable(each if isinstance(each, tuple) else [each] for each in arguments):
        if isinstance(argument, pd.DataFrame):
            digest.update(
                repr(list(argument)).encode() + pd.util.hash_pandas_object(argument, index=False).to_numpy().tobytes()
            )
        else:
            digest.update(argument.tobytes() if isinstance(argument, np.ndarray) else repr(argument).encode())
    return digest.hexdigest()[:32]
