"""The figures here are made up; the layouts are the providers'."""

import json

import pytest

from tests.support.commands import csv_rows
from tests.support.events import T0
from vqmon.errors import VqmonError
from vqmon_engine.ingest.grid_files import read_points
from vqmon_engine.ingest.grid_layouts import Hints
from vqmon_engine.pillars.footprint.carbon.grid import Point
from vqmon_engine.times import iso

OLDER = (
    "Datetime (UTC),Country,Zone Name,Zone Id,Carbon Intensity gCO₂eq/kWh (direct),"
    "Carbon Intensity gCO₂eq/kWh (LCA),Low Carbon Percentage,Renewable Percentage,Data Source,"
    "Data Estimated,Data Estimation Method\r\n"
)
NEWER = (
    "Datetime (UTC),Country,Zone name,Zone id,Carbon intensity gCO₂eq/kWh (direct),"
    "Carbon intensity gCO₂eq/kWh (Life cycle),Carbon-free energy percentage (CFE%),"
    "Renewable energy percentage (RE%),Data source,Data estimated,Data estimation method\r\n"
)
ROWS = (
    "2026-06-01 00:00:00,Germany,Germany,DE,200.5,250.25,70,60,x,false,\r\n"
    "2026-06-01 01:00:00,Germany,Germany,DE,,240,70,60,x,true,MODEL\r\n"
)
FILE = OLDER + ROWS
POINTS = [
    Point("DE", "direct", T0, 3600, 200.5, "electricity_maps", False),
    Point("DE", "lifecycle", T0, 3600, 250.25, "electricity_maps", False),
    Point("DE", "lifecycle", T0 + 3600, 3600, 240, "electricity_maps", True),
]


@pytest.fixture
def read(tmp_path):
    def run(content, **hints):
        path = tmp_path / "grid.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_points(path, Hints(**hints))

    return run


@pytest.mark.parametrize(
    "content",
    [
        FILE,
        NEWER + ROWS,
        FILE.encode("utf-8-sig"),
        FILE.encode("cp1252", "replace"),
        FILE.encode().decode("cp1252"),
        FILE.replace(",", "\t").encode("utf-16"),
        "Title\r\n\r\n" + FILE + ",,,,,,,,,,\r\n" + FILE,
        FILE.replace(",", ";")
        .replace(".", ",")
        .replace("2026-06-01", "01.06.2026")
        .replace("true", "WAHR"),
        FILE.replace("01:00:00", "00:59:59.999"),
    ],
    ids=range(9),
)
def test_downloads_however_they_were_saved(read, content):
    assert read(content) == POINTS


def test_neso_is_half_hourly_and_direct(read):
    content = "DATETIME,GAS,GENERATION,CARBON_INTENSITY\n2026-06-01T00:30:00,1,2,123.0\n"
    assert read(content) == [Point("GB", "direct", T0 + 1800, 1800, 123, "neso", False)]


def test_gbs_own_download_takes_the_forecast_only_where_the_actual_is_missing(read):
    content = (
        "Datetime (UTC),Actual Carbon Intensity (gCO2/kWh),Forecast Carbon Intensity (gCO2/kWh),"
        "Index\n2026-06-01T00:00Z,141,150,moderate\n2026-06-01T00:30Z,,147,moderate\n"
    )
    assert read(content) == [
        Point("GB", "direct", T0, 1800, 141, "neso", False),
        Point("GB", "direct", T0 + 1800, 1800, 147, "neso", True),
    ]


@pytest.mark.parametrize(
    "content",
    [
        (
            "Périmètre\tNature\tDate\tHeures\tConsommation\tTaux de Co2\tEch. physiques\n"
            "France\tDonnées définitives\t2026-06-01\t02:00\t41000\t21\t-9000\t\n"
            "France\tDonnées définitives\t2026-06-01\t02:15\t\t\t\t\n"
            "France\tDonnées définitives\t2026-06-01\t02:30\t40000\t19\t-9100\t\n"
            "France\tDonnées définitives\t2026-06-01\t03:00\tND\tND\tND\t\n"
            "RTE ne pourra être tenu responsable de l'usage de ces données."
        ).encode("latin-1"),
        "Périmètre;Nature;Date;Heure;Date et Heure;Taux de CO2 (g/kWh)\n"
        "France;Données consolidées;2026-06-01;02:30;2026-06-01T02:30:00+02:00;19\n"
        "France;Données consolidées;2026-06-01;02:00;2026-06-01T02:00:00+02:00;21\n",
        "nature,date_heure,taux_co2\nx,2026-06-01T00:00:00+00:00,21\nx,2026-06-01T00:30:00Z,19\n",
    ],
    ids=range(3),
)
def test_rte_is_direct_and_on_the_clocks_of_paris(read, content):
    assert read(content) == [
        Point("FR", "direct", T0, 1800, 21, "rte", False),
        Point("FR", "direct", T0 + 1800, 1800, 19, "rte", False),
    ]


def test_any_two_columns_can_be_named_and_a_refusal_says_which_is_lacking(read):
    days = [f"2026-{day} 0{hour}:00" for day in ("03-29", "10-25") for hour in (1, 2, 3)]
    content = "Local start,CO2 factor\n" + "".join(f"{day},{n}\n" for n, day in enumerate(days))
    hints = {"zone": "DE", "basis": "direct"}
    for cause, more in [
        ("`Local start`, `CO2 factor`.*--time-column.*--intensity-column", {}),
        (r"known as the intensity in g/kWh \(name", {"time_column": "local start"}),
        ("--timezone", {"intensity_column": "CO2 factor"}),
        ("not a time zone", {"timezone": "Berlin"}),
    ]:
        hints |= more
        with pytest.raises(VqmonError, match=cause):
            read(content, **hints)
    points = read(content, **hints | {"timezone": "Europe/Berlin"})
    assert [(iso(point.ts)[5:16], point.g_per_kwh) for point in points] == [
        ("03-29T00:00", 0), ("03-29T01:00", 2), ("10-24T23:00", 3), ("10-25T02:00", 5),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("times", "step"), [((0, 900, 3600), 900), ((0, 86_400), 86_400), ((0, 7200), 3600)]
)
def test_a_plain_table_shows_its_step(read, times, step):
    content = "ts,zone,g_per_kwh\n" + "".join(f"{T0 + time},na,5\n" for time in times)
    points = read(content, basis="marginal")
    assert {(point.zone, point.basis, point.duration_s) for point in points} == {
        ("NA", "marginal", step)
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FILE.replace("2026-06-01", "6/1/2026"), "line 2.*--date-order"),
        (FILE.replace("2026-06-01 00:00:00", "46174"), "date as a number"),
        (FILE.replace(" 00:00:00", "").replace(" 01:00:00", ""), "line 3.*lose their hours"),
        (FILE.replace("250.25", "25025"), "between 0 and 3,000"),
        (FILE.replace("250.25", "-1"), "between 0 and 3,000"),
        (FILE.replace("250.25", "Jan-25"), "not a number"),
        (FILE.replace("00:00:00", "00:02:00"), "five minutes"),
        (FILE.replace("06-01 01", "07-01 00"), "monthly"),
        (FILE.replace("gCO₂eq/kWh", "lbs/MWh"), "not in g/kWh"),
        (FILE.replace("(UTC)", "(Local)"), r"no header row.*known as the time \([^(]*$"),
        (FILE[:-25], "line 3"),
        (OLDER, "holds no intensity"),
        ("", "no header row"),
        ("ts,zone,g_per_kwh\n0,DE,1\n", "--basis"),
        ("ts,carbon intensity (direct)\n0,1\n", "--zone"),
    ],
    ids=range(15),
)
def test_errors_name_the_cause(read, content, cause):
    with pytest.raises(VqmonError, match=cause):
        read(content)


def test_the_command_loads_all_files_or_none(cli, store, tmp_path):
    (tmp_path / "good.csv").write_text(FILE)
    (tmp_path / "us.csv").write_text(FILE.replace("2026-06-01", "6/1/2026"))
    assert "us.csv, line 2" in cli("grid", "import", "good.csv", "us.csv", code=2).stderr
    assert store.value("SELECT count() FROM grid_points") == 0
    loaded = cli("grid", "import", "good.csv", "us.csv", "--date-order", "mdy").stdout.splitlines()
    assert [line.rpartition(", ")[2] for line in loaded] == ["3 new or revised", "0 new or revised"]
    listed = map(json.loads, cli("grid", "list", "--json").stdout.splitlines())
    assert [row["points"] for row in csv_rows(cli("grid", "list", "--csv"))] == ["1", "2"]
    assert [(row["basis"], row["in_use"], row["points"]) for row in listed] == [
        ("direct", False, 1),
        ("lifecycle", True, 2),
    ]
