import pytest

from tests.support.events import T0, call, run_jobs, write
from vqmon.errors import VqmonError
from vqmon_engine.ingest.forgetting import forget
from vqmon_model.where import Where, key_sql

ODD = "o'b\\rien {start:Time} $app"
COST = {"calls": ("call_events", "cost_usd"), "facts": ("facts FINAL", "cost_usd")}
COST["units"] = ("units", "token_usd")


@pytest.fixture
def folded(store, settings):
    acme = {"tags": {"customer": "acme"}, "user": "ann", "conversation": "c1"}
    calls = [
        call(cost_usd=1, model="a", experiments={"size": "mini"}, **acme),
        call(cost_usd=2, model="b", experiments={"size": "mini"}, ts=T0 + 900, **acme),
        call(cost_usd=4, model="a", tags={"customer": ODD, ODD: "x"}, user="bo"),
        call(cost_usd=8, model="c", release="v2"),
    ]
    write(store, calls)
    run_jobs(store, settings, "fold")


def cost(store, source, *texts):
    table, column = COST[source]
    table = table.replace(" FINAL", " AS t FINAL") if "FINAL" in table else f"{table} AS t"
    where = Where.parse(texts).sql(source, "t")
    return store.value(f"SELECT sum({column}) FROM {table} WHERE {where}", start=0) or 0


def test_a_filter_means_the_same_for_calls_facts_and_units(store, folded):
    expected = {
        (): 15,
        ("tags.customer=acme",): 3,
        ("tags.customer=acme", "model=b"): 2,
        ("model=b", "model=c"): 10,
        ("tags.customer=",): 8,
        (f"tags.customer={ODD}", f"tags.{ODD}=x"): 4,
        ("conversation=c1", "user=ann"): 3,
        ("variant=mini",): 3,
        ("variant=size:mini",): 3,
        ("variant=size",): 0,
        ("release=v2",): 8,
    }
    for source in COST:
        assert {texts: cost(store, source, *texts) for texts in expected} == expected, source
    groups = f"SELECT {key_sql('tags.customer', 'units')} AS key, sum(token_usd) FROM units"
    found = store.columns(groups + " GROUP BY key")
    assert dict(zip(*found.values(), strict=True)) == {"acme": 3, ODD: 4, "": 8}


def test_a_forgotten_user_leaves_no_tag_even_when_the_conversation_goes_on(store, settings, folded):
    forget(store, settings, "ann")
    write(store, [call(cost_usd=16, conversation="c1", ts=T0 + 60)])
    run_jobs(store, settings, "fold")
    for table in ("facts", "unit_rows", "unit_states", "tasks"):
        assert b"acme" not in store.execute(f"SELECT * FROM {table}"), table
    assert (cost(store, "units"), cost(store, "units", "tags.customer=")) == (31, 27)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("customer=acme", "Did you mean tags.customer?"),
        ("modle=a", "Did you mean model?"),
        ("user", "DIMENSION=VALUE"),
        ("user!=ann", "DIMENSION=VALUE"),
        ("id=1", "single calls"),
    ],
)
def test_a_bad_filter_is_explained(text, message):
    with pytest.raises(VqmonError, match=message):
        Where.parse([text])
