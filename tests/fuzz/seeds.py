"""Where the fuzzer starts, and how it changes JSON without breaking its syntax."""

import gzip
import json

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.events import GPT4O, call, event, feedback
from tests.support.services import ROOT

_ODD = (
    None, True, -1, 0, 0.5, 1e308, 1e-300, 2**32, 2**63, 10**30, "", " ", "0", "-1", "1e999", "NaN",
    "inf", "²", "9" * 5000, "\ud800", "\0", "[", "[[]]", '{"a":1}', "null", "[::", "a:99999",
    "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", [], [None], [[]], [{}], [1, "a"], {},
    {"type": []}, {"stringValue": "x"}, {"intValue": "-1"}, {"doubleValue": "NaN"},
    {"doubleValue": "Infinity"}, {"boolValue": True}, {"arrayValue": {"values": [{"intValue": 1}]}},
    {"arrayValue": {"values": [{"arrayValue": {}}]}}, {"kvlistValue": {"values": [{"key": "a"}]}},
)  # fmt: skip
_EVENTS = [
    call(**GPT4O, input_tokens=9, tags={"a": 1}, usage={"images": 1}, flags=["output:pii:email"]),
    call(user="ada", input_text="Mail a@b.example", output_text="No.", held={"hold_s": 1}),
    feedback(call_id="a", score=1, value_usd=2.5, comment="Good"),
    event("outcome", user="ada", value_usd=3),
    event("gpu", pool="p", device="d", duration_s=1, energy_j=2),
    event("drop", reason="spool_full", count=2),
]
_LINES = "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in _EVENTS).encode()
_CSV = (
    'Timestamp;id;model;Prompt Tokens;cost_usd;tags;tool_calls;usage.images;streamed;input_text\n'
    '01.06.2026 13:00;1.0;m;1.234;0,5 €;"{\'a\': 1}";a|b;2;yes;"two\nlines"\n'
    "6/1/26 1:00 PM;b;NA;1 000;$1,000.50;{};[];;0;\n1780272000000;c;m;1e3;(2);;;;;\n"
)  # fmt: skip
_BILLS = (
    "start_time,end_time,amount_value,amount_currency,line_item\n"
    '1780272000,1780358400,0.5,usd,"gpt-4o-2024-08-06, input"\n',
    "BilledCost,BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ServiceName,ChargeCategory,"
    "ChargeDescription,ProviderName,PricingQuantity,PricingUnit\n1.5,USD,2026-06-01T00:00:00Z,"
    "2026-06-02T00:00:00Z,Amazon Bedrock,Usage,Claude Sonnet 4 input tokens,AWS,1,1K tokens\n",
    '{"data":[{"starting_at":"2026-06-01T00:00:00Z","ending_at":"2026-06-02T00:00:00Z","results":'
    '[{"amount":"12","currency":"USD","model":"claude-sonnet-4-5","cost_type":"tokens"}]}]}',
    '{"data":[{"start_time":1780272000,"end_time":1780358400,"results":[{"model":"gpt-4o",'
    '"input_tokens":9,"output_tokens":1,"input_cached_tokens":2,"num_model_requests":1}]}]}',
)
_GRIDS = (
    "Datetime (UTC),Zone id,Carbon intensity gCO₂eq/kWh (Life cycle),Data estimated\n"
    "2026-06-01 00:00:00,DE,300.5,false\n2026-06-01 01:00:00,DE,290,true\n",
    "DATETIME,GAS,CARBON_INTENSITY\n2026-06-01T00:00Z,1,120\n2026-06-01T00:30Z,1,110\n",
    "Périmètre\tDate\tHeures\tTaux de Co2\nFrance\t2026-03-29\t01:45\t20\n"
    "France\t2026-03-29\t02:00\t21\nFrance\t2026-03-29\t03:00\tND\nA disclaimer\n",
)
_QUERIES = (
    "SELECT model, sum(cost_usd) FROM calls WHERE app = 'a\\'b' GROUP BY 1 /* c */ LIMIT 1",
    'WITH x AS (SELECT 1 AS `a\\`b`) SELECT * APPLY toString FROM x, "system"."one", numbers(1)',
    "SELECT * FROM `fil\\x65`('input') JOIN system.users USING a SETTINGS max_threads = 1",
    "EXPLAIN SYNTAX (SELECT $$'$$, {a:String}, COLUMNS('a''') FROM merge('x') UNION ALL SELECT 1)",
    "DESCRIBE (SELECT 1 IN system.settings, x'41', [1]::Array(Int8), CAST(1 AS Enum('a' = 1)))",
    "SHOW TABLES FROM system LIKE 'a'",
    "SHOW COLUMNS FROM users FROM system WHERE file('input') = ''",
)


def _traces():
    """Each span of the recorded senders on its own, and one as protobuf."""
    for file in sorted((ROOT / "tests/engine/ingest/recorded").glob("*.json")):
        for group in json.loads(file.read_text())["resourceSpans"]:
            for span in (span for scope in group["scopeSpans"] for span in scope["spans"]):
                document = {"resourceSpans": [group | {"scopeSpans": [{"spans": [span]}]}]}
                yield json.dumps(document)
        message = json_format.ParseDict(document, ExportTraceServiceRequest(), True)
        yield message.SerializeToString()


def seeds(target):
    found = {
        "events": [_LINES, *_LINES.splitlines(), json.dumps(_EVENTS, indent=1), _CSV,
                   _CSV.encode("utf-16"), gzip.compress(_LINES, mtime=0)],
        "grid": _GRIDS,
        "bills": _BILLS,
        "traces": _traces(),
        "spool": [*_LINES.splitlines(keepends=True),
                  _LINES + b'{"v\0{"1.jsonl":5}\0{"99999":{"drops":{"a":1}}}'],
        "queries": _QUERIES,
    }[target]  # fmt: skip
    return [seed.encode() if isinstance(seed, str) else seed for seed in found]


def with_odd_value(data, chance):
    """Raises ValueError unless `data` is JSON."""
    document = [json.loads(data)]
    _swap(document, chance)
    return json.dumps(document[0], separators=(",", ":")).encode() + b"\n"


def _swap(document, chance):
    holder, key = chance.choice(list(_places(document)))
    value = holder[key]
    if isinstance(value, str) and value.startswith(("[{", '{"')) and chance.random() < 0.9:
        holder[key] = with_odd_value(value, chance).decode()
    elif key == "value":  # of an OTLP attribute, where most odd values would be refused at once
        odd = chance.choice(_ODD)
        is_typed = isinstance(odd, dict) and "type" not in odd
        holder[key] = odd if is_typed else {"stringValue": json.dumps(odd).strip('"')}
    else:
        holder[key] = chance.choice(_ODD)


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        is_nested = isinstance(value, str) and value.startswith(("[{", '{"'))
        yield from [(holder, key)] * (1 + 5 * is_nested + 3 * (key == "value"))
        if isinstance(value, dict | list):
            yield from _places(value)
