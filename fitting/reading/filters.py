"""Row filters such as `task == 'detection' and block > 1`. The text is parsed, never run."""

import ast
import operator
from functools import reduce

import numpy as np
import pandas as pd

from covertly.fitting.reading.recoding import FEWEST_MILLISECONDS, TIMES
from covertly.fitting.reading.spellings import identity, spelt, typed
from covertly.models.columns import Mask, column, listed, standard_name
from covertly.models.errors import InputError, unknown

_ORDER = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_LONGEST = 5000


def select(table: pd.DataFrame, filters: list[str], milliseconds: bool) -> tuple[pd.DataFrame, list[str]]:
    """The rows that pass every filter, and how many each clause left out beyond those before it."""
    kept, notes = np.ones(len(table), bool), []
    for where in filters:
        try:
            if len(where) > _LONGEST:
                raise SyntaxError
            tree = ast.parse(where.strip(), mode="eval").body
            for clause in tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]:
                if milliseconds:
                    _refuse_seconds(clause)
                fails = kept & ~_holds(table, clause)
                kept &= ~fails
                notes.append(f"Left out {fails.sum():,} of {len(table):,} rows by the filter {ast.unparse(clause)}.")
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise InputError(
                f"Cannot read the filter {where[:200]!r}. Compare columns with values by ==, !=, <, <=, >, >= or in, "
                "and join comparisons by and, or and not: \"task == 'detection' and block > 1\"."
            ) from None
        if not kept.any():
            raise InputError(f"No row passes the filter {where!r}.")
    if "participant" in table:
        people = column(table, "participant")
        if gone := set(people.dropna().unique()) - set(people[kept].unique()):
            notes.append(f"The filters left no rows of these participants: {listed(sorted(map(str, gone)))}.")
    return table[kept], notes


def _refuse_seconds(clause: ast.expr) -> None:
    """`rt > 0.2` would keep every row of a file in milliseconds."""
    for node in ast.walk(clause):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        limits = [side.value for side in sides if isinstance(side, ast.Constant)]
        if any(_name(side) in TIMES for side in sides) and any(
            isinstance(limit, int | float) and 0 < limit < FEWEST_MILLISECONDS for limit in limits
        ):
            raise InputError(f"A filter sees the file's own values, so write {ast.unparse(node)} in milliseconds.")


def _name(node: ast.expr) -> str:
    """The column that is named, perhaps with points as in PsychoPy's `key_resp.keys`. Empty for anything else."""
    if isinstance(node, ast.Attribute) and (owner := _name(node.value)):
        return standard_name(f"{owner}.{node.attr}")
    return standard_name(node.id) if isinstance(node, ast.Name) else ""


def _holds(table: pd.DataFrame, node: ast.expr) -> Mask:
    match node:
        case ast.BoolOp(op=op, values=parts):
            return reduce(
                operator.and_ if isinstance(op, ast.And) else operator.or_, (_holds(table, part) for part in parts)
            )
        case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() as op, right=right):
            return _holds(table, ast.BoolOp(ast.And() if isinstance(op, ast.BitAnd) else ast.Or(), [left, right]))
        case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
            return ~_holds(table, operand)
        case ast.Compare(left=left, ops=ops, comparators=rights):
            links = zip([left, *rights], ops, rights, strict=False)
            return reduce(operator.and_, (_compare(table, *link) for link in links))
    raise SyntaxError


def _compare(table: pd.DataFrame, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Mask:
    if not _name(left) and not _name(right):
        raise SyntaxError
    if type(op) in _ORDER:
        return np.asarray(_ORDER[type(op)](_quantity(table, left), _quantity(table, right)))
    if not _name(left) and isinstance(op, ast.Eq | ast.NotEq):
        left, right = right, left
    if _name(right) and isinstance(op, ast.Eq | ast.NotEq):
        first, second = (
            levels[codes] for codes, levels in (_identities(_column(table, side)) for side in (left, right))
        )
        same = (first == second) & (first != "")
    elif isinstance(op, ast.Eq | ast.NotEq):
        same = _is_among(_column(table, left), [right])
    elif isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set):
        same = _is_among(_column(table, left), right.elts)
    else:
        raise SyntaxError
    return same if isinstance(op, ast.Eq | ast.In) else ~same


def _column(table: pd.DataFrame, node: ast.expr) -> pd.Series:
    name = _name(node)
    if name not in table:
        raise InputError(f"{unknown('column', name, table.columns)} In a filter, put quotes around text.")
    return column(table, name)


def _literal(node: ast.expr) -> float | str:
    match node:
        case ast.Constant(value=int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
    raise SyntaxError


def _quantity(table: pd.DataFrame, node: ast.expr) -> float | np.ndarray:
    if not _name(node):
        values = pd.Series([identity(_literal(node))])
    elif pd.api.types.is_numeric_dtype(values := _column(table, node)):
        return values.to_numpy(float, na_value=np.nan)
    else:
        codes, levels = _identities(values)
        values = pd.Series(levels[codes]).replace("none", "")  # how PsychoPy and OpenSesame write no value
    values = typed(values)
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"In a filter, < and > compare numbers, but {ast.unparse(node)} is not numeric.")
    return values.to_numpy(float)


def _identities(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    return codes, np.array([identity(level, values.name == "participant") for level in levels], object)


def _is_among(values: pd.Series, nodes: list[ast.expr]) -> Mask:
    codes, levels = _identities(values)
    found = np.zeros(len(levels), bool)
    for wanted in map(_literal, nodes):
        matches = levels == identity(wanted, values.name == "participant")
        if isinstance(wanted, int) and wanted in (0, 1):  # True and 1 are the same, however the file has them
            matches |= (levels == str(bool(wanted)).lower()) | (levels == float(wanted))
        if not matches.any() and wanted != "":  # a typing slip in `participant != 's1'` would leave s01 in
            raise unknown(f"{values.name} of", wanted, map(spelt, values.dropna().unique()[:30]))
        found |= matches
    return found[codes]
