"""Time work, here or in new Linux processes. Importing this loads no library, as a child inherits our peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def timed(function, *arguments, clock=time.perf_counter, **keywords):
    start = clock()
    result = function(*arguments, **keywords)
    return clock() - start, result


processor_timed = partial(timed, clock=time.process_time)


@contextmanager
def sampling_times(timer):
    """A list that gains the seconds of each run of the sampler."""
    from covertly.fitting.sampling.sampler import Sampler

    seconds, sample = [], Sampler.sample

    def timed_sample(*arguments):
        spent, result = timer(sample, *arguments)
        seconds.append(spent)
        return result

    Sampler.sample = timed_sample
    try:
        yield seconds
    finally:
        Sampler.sample = sample


def python(*arguments, **environment):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, env=os.environ | _ONE_THREAD | environment, stdout=output, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0), messages.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{messages.read()}")
        megabytes = usage.ru_maxrss / 1024
        return Run(seconds, megabytes, output.read() + messages.read())


def covertly(*arguments, **environment):
    return python("-m", "covertly", *arguments, **environment)


def typical(measure, *arguments, runs=5):
    """The run with the median time, after one that warms the caches."""
    done = [measure(*arguments) for _ in range(runs + 1)][1:]
    return done[0]._replace(seconds=median(run.seconds for run in done))


def call(module, function, *arguments):
    """The result of one of these scripts' functions in a new process, and that process's peak memory."""
    script = f"import json, {module}; print('\\nRESULT', json.dumps({module}.{function}(*{arguments!r})))"
    run = python(
        "-c", script, PYTHONPATH=os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
    )
    return json.loads(run.output.partition("\nRESULT")[2].splitlines()[0]), run.megabytes
