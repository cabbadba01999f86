"""Formulas that are written once, and then both rendered as SQL and evaluated in Python.

Unknown is null in SQL and NaN in Python, and spreads through arithmetic in both. NumPy is only
imported to evaluate.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Below this, a sum is rounding left over from subtracting one total from another.
NOTHING = 1e-12


@dataclass(frozen=True, eq=False)
class Expr:
    """`str()` gives the SQL. Calling it with its terms' amounts, by name, gives the number."""

    sql: str
    name: str = ""  # of a term
    operands: tuple["Expr", ...] = ()
    apply: Callable[..., Any] | None = None  # takes NumPy, then the operands' amounts
    template: str = ""  # of the SQL, with a {} for each operand

    def __str__(self) -> str:
        return self.sql

    def __call__(self, amounts: Mapping[str, Any]) -> "NDArray[np.float64]":
        """The amounts are numbers, or arrays that broadcast together."""
        import numpy as np

        return np.asarray(self._evaluate(np, amounts, {}), dtype=float)

    def _evaluate(self, numpy: Any, amounts: Mapping[str, Any], seen: dict["Expr", Any]) -> Any:
        if self not in seen:
            if self.apply is None:
                seen[self] = numpy.asarray(amounts[self.name], dtype=float)
            else:
                found = [operand._evaluate(numpy, amounts, seen) for operand in self.operands]
                seen[self] = self.apply(numpy, *found)
        return seen[self]

    def terms(self) -> dict[str, str]:
        """The SQL of each term that this is made of, by name."""
        if self.apply is None:
            return {self.name: self.sql}
        return {name: sql for operand in self.operands for name, sql in operand.terms().items()}

    def __bool__(self) -> bool:
        raise TypeError("a formula has no truth value: use &, | and when()")

    def __add__(self, other: "Operand") -> "Expr":
        return _call("({} + {})", lambda _, a, b: a + b, self, other)

    def __radd__(self, other: float) -> "Expr":
        return _lift(other) + self

    def __sub__(self, other: "Operand") -> "Expr":
        return _call("({} - {})", lambda _, a, b: a - b, self, other)

    def __rsub__(self, other: float) -> "Expr":
        return _lift(other) - self

    def __mul__(self, other: "Operand") -> "Expr":
        return _call("({} * {})", lambda _, a, b: a * b, self, other)

    def __rmul__(self, other: float) -> "Expr":
        return _lift(other) * self

    def __truediv__(self, other: "Operand") -> "Expr":
        """Unknown unless the divisor is above 0. A plain number as divisor is not checked."""
        if not isinstance(other, Expr):
            return _call("({} / {})", lambda _, a, b: a / b, self, other)
        return _call(
            f"({{}} / nullIf(greatest(toFloat64({{}}), {NOTHING}), {NOTHING}))",
            lambda np, a, b: a / np.where(b > NOTHING, b, np.nan),
            self,
            other,
        )

    def __pow__(self, power: float) -> "Expr":
        return _call("pow({}, {})", lambda _, a, b: a**b, self, power)

    def __abs__(self) -> "Expr":
        return _call("abs({})", lambda np, a: np.abs(a), self)

    def __gt__(self, other: "Operand") -> "Expr":
        """A comparison with an unknown is false."""
        return _call("coalesce({} > {}, 0)", lambda np, a, b: np.greater(a, b), self, other)

    def __lt__(self, other: "Operand") -> "Expr":
        return _call("coalesce({} < {}, 0)", lambda np, a, b: np.less(a, b), self, other)

    def __and__(self, other: "Expr") -> "Expr":
        return _call("({} AND {})", lambda _, a, b: a & b, self, other)

    def __or__(self, other: "Expr") -> "Expr":
        return _call("({} OR {})", lambda _, a, b: a | b, self, other)


Operand = Expr | float


def term(name: str, sql: str) -> Expr:
    """An input: in SQL usually an aggregate, and in Python the amount of that name."""
    return Expr(sql, name)


def total(column: str) -> Expr:
    """The sum of a column such as `u.calls`, named `calls`."""
    return term(column.rpartition(".")[2], f"sum({column})")


def some(amount: Expr) -> Expr:
    return amount > NOTHING


def when(condition: Expr, then: Operand, otherwise: Operand | None = None) -> Expr:
    """Unknown where the condition fails, unless `otherwise` is given."""
    if otherwise is None:
        return _call("if({}, {}, NULL)", lambda np, c, a: np.where(c, a, np.nan), condition, then)
    return _call(
        "if({}, toFloat64({}), toFloat64({}))",
        lambda np, c, a, b: np.where(c, a, b),
        condition,
        then,
        otherwise,
    )


def first_known(first: Operand, *others: Operand) -> Expr:
    if not others:
        return _lift(first)
    return _call(
        "coalesce({}, {})",
        lambda np, a, b: np.where(np.isnan(a), b, a),
        first,
        first_known(*others),
    )


def known_total(first: Expr, second: Expr) -> Expr:
    """The sum of those that are known. Unknown if neither is."""
    return _call(
        "arrayReduce('sum', [toNullable(toFloat64({})), toFloat64({})])",
        lambda np, a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, a + b)),
        first,
        second,
    )


def clip(amount: Expr, low: float = 0, high: float = 1e300) -> Expr:
    return _call(
        f"clamp(toFloat64({{}}), {float(low)}, {float(high)})",
        lambda np, a: np.minimum(np.maximum(a, low), high),
        amount,
    )


def exp(amount: Expr) -> Expr:
    return _call("exp({})", lambda np, a: np.exp(a), amount)


def staged(formulas: Mapping[str, Expr], select_terms: Callable[[str], str], *kept: str) -> str:
    """A SELECT of the formulas by name, in which no part of them is written out twice.

    Written in full, a formula of value takes ClickHouse longer to plan than its data to read.
    `select_terms` puts columns into the query that aggregates. `kept` are other columns of that.
    """
    uses: Counter[str] = Counter()
    terms: dict[str, str] = {}
    shared: dict[str, str] = {}

    def count(part: Expr) -> None:
        uses[part.sql] += 1
        for operand in part.operands * (uses[part.sql] == 1):
            count(operand)

    def short(part: Expr) -> str:
        if part.apply is None:
            return terms.setdefault(part.sql, f"{part.name}_{len(terms)}")
        if not part.operands:
            return part.sql
        sql = part.template.format(*map(short, part.operands))
        return shared.setdefault(sql, f"part_{len(shared)}") if uses[part.sql] > 1 else sql

    def listed(names: Mapping[str, str]) -> list[str]:
        return [f"{sql} AS {name}" for sql, name in names.items()]

    for formula in formulas.values():
        count(formula)
    results = [*kept, *(f'{short(formula)} AS "{name}"' for name, formula in formulas.items())]
    parts, columns, inputs = map(",\n    ".join, (listed(shared), results, listed(terms)))
    return f"WITH {parts}\n" * bool(parts) + f"SELECT {columns}\nFROM ({select_terms(inputs)})"


def _lift(operand: Operand) -> Expr:
    if isinstance(operand, Expr):
        return operand
    return Expr(repr(operand), apply=lambda _: operand)


def _call(template: str, apply: Callable[..., Any], *given: Operand) -> Expr:
    operands = tuple(map(_lift, given))
    return Expr(template.format(*operands), operands=operands, apply=apply, template=template)
