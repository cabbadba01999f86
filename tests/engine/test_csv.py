import pytest

from tests.support.commands import csv_rows


@pytest.mark.parametrize(
    ("sql", "cell"),
    [
        ("'=1+1'", "'=1+1"),
        ("' @SUM(A1)'", "' @SUM(A1)"),
        ("'-2+3'", "'-2+3"),
        (r"'\t=1\e[2J'", r"\t=1\x1b[2J"),
        (r"""'a,"b"\nç'""", 'a,"b"\nç'),
        ("-0.1 - 0.2", "-0.30000000000000004"),
        ("toInt64(-3)", "-3"),
        ("NULL", ""),
        ("['a', 'b']", '["a","b"]'),
    ],
)
def test_text_stays_text_and_figures_stay_whole(store, cli, sql, cell):
    rows = csv_rows(cli("query", f"SELECT {sql} AS `=x`, 1 AS n", "--csv"))
    assert rows == [{"'=x": cell, "n": "1"}]


@pytest.mark.parametrize("flags", [("--csv", "--json"), ("--json", "--csv")])
def test_two_formats_are_refused(cli, flags):
    assert "not both" in cli("query", "SELECT 1", *flags, code=2).stderr
