import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import binomtest

from vqmon_model import measures
from vqmon_model.expressions import Expr, staged, term
from vqmon_model.intervals import WILSON
from vqmon_model.sums import SUMS


def test_every_measure_gives_the_same_in_sql_and_python(store):
    rng = np.random.default_rng(0)
    # Zeros and negative amounts reach every branch for what is unknown.
    table = rng.integers(-5, 60, (300, len(SUMS))) * (rng.random((300, len(SUMS))) < 0.7)
    table[0] = 0
    names = ", ".join(f"{name} Float64" for name in SUMS)
    rows = ", ".join(str(tuple(row)) for row in table.tolist())
    every = {
        name: measure
        for name, measure in vars(measures).items()
        if isinstance(measure, Expr) and measure.terms().keys() <= SUMS.keys()
    }
    assert set(measures.MEASURES.values()) <= set(every.values())
    select = ", ".join(f"toFloat64({measure}) AS m_{name}" for name, measure in every.items())
    for name, sql in SUMS.items():
        select = select.replace(sql, name)
    source = f"values('{names}', {rows})"
    found = store.columns(f"SELECT {select} FROM {source}")

    def select_terms(terms):
        for name, sql in SUMS.items():
            terms = terms.replace(sql, name)
        return f"SELECT {terms} FROM {source}"

    in_stages = store.columns(staged(every, select_terms))
    assert len(staged(every, str)) < len(" ".join(map(str, every.values()))) / 5
    for name, measure in every.items():
        expected = measure(dict(zip(SUMS, table.T, strict=True)))
        shown = np.array(found[f"m_{name}"], dtype=float)
        np.testing.assert_array_equal(np.array(in_stages[name], dtype=float), shown, err_msg=name)
        np.testing.assert_allclose(shown, expected, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(("hits", "trials"), [(0, 30), (1, 7), (400, 1000), (12, 12)])
def test_wilsons_interval_is_scipys_in_sql_and_python(store, hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    amounts = {"share": hits / trials, "trials": trials, "z": 1.959964}
    given = ", ".join(f"{amount} AS {name}" for name, amount in amounts.items())
    for end, bound in zip((WILSON.low, WILSON.high), expected, strict=True):
        assert end(amounts) == pytest.approx(bound, abs=1e-7)
        assert store.value(f"WITH {given} SELECT {end}") == pytest.approx(bound, abs=1e-7)


def test_a_formula_refuses_pythons_and_or():
    with pytest.raises(TypeError, match="no truth value"):
        bool(term("a", "a") > 0)


def test_importing_the_measures_loads_no_heavy_library():
    code = "import sys, vqmon_model.measures; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
