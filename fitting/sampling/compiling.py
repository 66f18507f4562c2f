"""Compile a problem's log density for nutpie, once for each *structure* that a machine meets.

All that differs between data sets, the number of participants included, is an argument of the compiled
function. So numba's disk cache serves it whole, and a later fit never builds the graph or imports PyMC.
"""

import ctypes
import hashlib
import inspect
import types
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import carray
from nutpie.compile_pymc import CompiledPyMCModel

from covertly.fitting.sampling.coordinates import Coordinates
from covertly.inference.entries import compiling_meanwhile
from covertly.inference.native import DOUBLES, SOURCE_HASH, pointer
from covertly.models import base
from covertly.models.columns import Floats

POSITION = "position"

# The two C functions that nutpie calls. A positive result is a failure that it can step back from.
_INT, _SIZE, _ANY = numba.int64, numba.uint64, numba.types.voidptr
_DENSITY = _INT(_SIZE, DOUBLES, DOUBLES, DOUBLES, _ANY)
_RECORD = _INT(_SIZE, _SIZE, DOUBLES, DOUBLES, _ANY)

_loaded: dict[str, Any] = {}


class Density:
    """The log density of a problem, in the sampler's coordinates."""

    def __init__(self, coordinates: Coordinates, say: Callable[[str], None]) -> None:
        self.coordinates = coordinates
        self.refresh()
        key, load_code = _structure(coordinates, self.data), coordinates.population.problem.likelihood.load_code
        if key not in _loaded:
            with suppress(numba.TypingError):  # raised if it is not on disk, when numba looks for the graph
                _loaded[key] = _entry(key, None)
        if key not in _loaded:
            say("Compiling. This happens once for each kind of model on a machine.")
            with compiling_meanwhile(load_code):
                _loaded[key] = _entry(key, _compile_graph(coordinates, self.data))
        load_code()
        self._function = _loaded[key]

    def refresh(self) -> None:
        """Take up the coordinates' current data."""
        data = self.coordinates.population.data() | self.coordinates.data
        self.data = {
            name: np.array(values, np.int64 if values.dtype.kind in "iu" else float, order="C")
            for name, values in data.items()
        }
        self._header = np.array(
            [number for values in self.data.values() for number in (values.ctypes.data, *values.shape)], np.int64
        )

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        """The value and gradient, or -inf and zeros where they cannot be computed."""
        position, gradient, value = np.array(position, float), np.empty(len(position)), np.empty(1)
        pointers = [array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in (position, gradient, value)]
        failed = self._function.ctypes(len(position), *pointers, self._header.ctypes.data)
        return (-np.inf, np.zeros(len(position))) if failed else (value[0], gradient)

    def for_nutpie(self, initial_point: Callable[[int], Floats]) -> CompiledPyMCModel:
        """A model whose one variable is the position. Each chain's start is drawn from its seed."""
        size = len(self.coordinates.centre)
        return CompiledPyMCModel(
            dims={},
            compiled_logp_func=self._function,
            compiled_expand_func=_recorder(),
            initial_point_func=initial_point,
            shared_data=self.data,
            shared_var_keys={},
            user_data=self._header,
            n_expanded=size,
            shape_info=([POSITION], [slice(0, size)], [(size,)]),
            logp_func=None,
            expand_func=None,
            _n_dim=size,
            _shapes={POSITION: (size,)},
            _coords={},
        )


def _structure(coordinates: Coordinates, data: Mapping[str, np.ndarray]) -> str:
    """A hash of everything that the compiled code depends on."""
    population, problem = coordinates.population, coordinates.population.problem
    described = [
        *(
            _source_hash(type(problem.model)),
            problem.model.fixed,
            dict(problem.model.options),
            problem.likelihood.structure,
        ),
        *(problem.spans, [bool(formula.variables) for formula in problem.formulas.values()], population.custom),
        *(coordinates.common, coordinates.spreads, coordinates.shape[1], coordinates.share, coordinates.noise),
        [(name, values.dtype, values.ndim) for name, values in data.items()],
    ]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:24]


@cache
def _source_hash(model: type) -> str:
    here = Path(__file__).parent
    files = [*here.glob("*.py"), here.with_name("problem.py"), *Path(base.__file__).parent.rglob("*.py")]
    source = [path.read_bytes() for path in sorted(files)]
    try:
        source += [Path(inspect.getfile(kind)).read_bytes() for kind in model.__mro__ if issubclass(kind, base.Model)]
    except (OSError, TypeError):  # defined in a notebook, so there is no telling when it changes
        source.append(np.random.default_rng().bytes(16))
    libraries = [version(name) for name in ("pymc", "pytensor", "scipy")]
    return hashlib.sha256(b"".join(source) + repr([SOURCE_HASH, model.__qualname__, libraries]).encode()).hexdigest()


def _compile_graph(coordinates: Coordinates, arrays: Mapping[str, np.ndarray]) -> Any:
    """A numba function from a position and a header of addresses and shapes to the value and gradient."""
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.model.transform.conditioning import remove_value_transforms
    from pytensor.compile import get_mode
    from pytensor.graph import graph_replace
    from pytensor.link.numba.dispatch import numba_funcify

    from covertly.fitting.sampling import graph

    position = pt.dvector(POSITION)
    data = {
        name: pt.tensor(name, dtype=values.dtype.name, shape=(None,) * values.ndim) for name, values in arrays.items()
    }
    with pm.Model(check_bounds=False) as model:
        shared = {name: pm.Data(name, values) for name, values in arrays.items()}
        people = shared["evidence"].shape[1]
        graph.add_variables(coordinates.population, shared, people, None)
    model = remove_value_transforms(model)
    variables, log_jacobian = coordinates.variables(pt, data, position)
    replacements = {model.rvs_to_values[variable]: variables[variable.name] for variable in model.free_RVs}
    replacements |= {model[name]: data[name] for name in data}
    replacements = {old: old.type.filter_variable(new.astype(old.dtype)) for old, new in replacements.items()}
    log_density = graph_replace(model.logp(), replacements, strict=False) + log_jacobian
    with model, warnings.catch_warnings():
        # PyTensor says this wherever there is no C compiler, though numba needs none and the result is the same.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        outputs = [log_density, pt.grad(log_density, position)]
        mode = get_mode("NUMBA").including("local_remove_all_assert")  # shapes are ours, and cannot be wrong
        function = pm.compile([position, *data.values()], outputs, mode=mode, on_unused_input="ignore")
    # Inlined, the whole graph is optimised once. The function's own compiled form would add three more layers.
    graph_function = numba.njit(inline="always")(numba_funcify(function.maker.fgraph).py_func)

    arguments, at = [], 0
    for values in arrays.values():
        shape = "".join(f"header[{at + axis + 1}], " for axis in range(values.ndim))
        arguments.append(f"carray(pointer(header[{at}]), ({shape}), np.{values.dtype.name})")
        at += values.ndim + 1
    namespace = {"function": graph_function, "carray": carray, "pointer": pointer, "np": np}
    # Only the count, ranks and types of the arrays go into this text. numba needs them spelt out.
    return numba.njit(inline="always")(
        eval(f"lambda position, header: function(position, {', '.join(arguments)})", namespace)
    )


def _entry(key: str, graph: Any) -> Any:
    function = types.FunctionType(_density.__code__, globals() | {"_graph": graph})
    function.__qualname__ = f"density_{key}"
    return numba.cfunc(_DENSITY, cache=True)(function)


_graph: Any = None


def _density(size: int, position: Any, gradient: Any, value: Any, header: Any) -> int:
    try:
        log_density, slopes = _graph(carray(position, size), carray(header, 1 << 16, np.int64))
    except Exception:
        return 1
    total = value[0] = log_density[()]
    for index in range(size):
        gradient[index] = slopes[index]
        total += slopes[index]
    return 0 if np.isfinite(total) else 3


def _record(size: int, _expanded: int, position: Any, out: Any, _header: Any) -> int:
    for index in range(size):
        out[index] = position[index]
    return 0


@cache
def _recorder() -> Any:
    return numba.cfunc(_RECORD, cache=True)(_record)
