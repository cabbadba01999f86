import ast
import html
import json
import random
import re
import string
from urllib.parse import parse_qs, quote, unquote, urlencode

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqmon
from vqmon._redaction import RedactionSettings, flags_for, redact
from vqmon._redaction.redactor import find

DEFAULTS = RedactionSettings()
ALNUM = string.ascii_letters + string.digits
CHANCE = random.Random(0)


def noise(length, letters=ALNUM):
    return "".join(CHANCE.choices(letters, k=length))


PERSONAL = {
    "email": ["jane.doe+tag@mail.example.co.uk", "o'neil@example.ie", "jürgen@müller.de"],
    "phone": [
        "415-555-2671", "(415) 555-2671", "+1 415.555.2671 ext. 12", "+44 (0)20 7946 0958",
        "020 7946 0958", "+49 301 234 5678", "06 12 34 56 78", "+919876543210",
        "415\u2011555\u20112671",
    ],
    "card": [
        "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005", "501800000009",
        "4222222222222",
    ],
    "iban": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "no9386011117947"],
    "ssn": ["123-45-6789"],
    "ip": ["203.0.113.7", "8.8.8.8", "2001:db8::8a2e:370:7334", "2001:db8:0:1:1:1:1:1"],
}  # fmt: skip
PEM = ("-----BEGIN RSA PRIVATE KEY-----", noise(64), "Zm9v==", "-----END RSA PRIVATE KEY-----")
SECRETS = {
    "openai_key": ["sk-" + noise(48), "sk-proj-" + noise(150, ALNUM + "-_")],
    "anthropic_key": ["sk-ant-api03-" + noise(95, ALNUM + "-_")],
    "aws_key": ["AKIA" + noise(16, string.ascii_uppercase)],
    "google_key": ["AIza" + noise(35)],
    "github_token": ["ghp_" + noise(36), "github_pat_" + noise(22) + "_" + noise(59)],
    "slack_token": ["xoxb-1234567890-" + noise(24)],
    "stripe_key": ["sk_live_" + noise(24)],
    "huggingface_token": ["hf_" + noise(34, string.ascii_letters)],
    "jwt": [f"eyJ{noise(20)}.eyJ{noise(30)}.{noise(43)}"],
    "private_key": [line_break.join(PEM) for line_break in ("\n", "\r\n", "\\n")],
}
VALUES = [
    (f"{category}:{kind}", value)
    for category, kinds in (("pii", PERSONAL), ("secret", SECRETS))
    for kind, values in kinds.items()
    for value in values
]


@pytest.mark.parametrize(("kind", "value"), VALUES, ids=[kind for kind, _ in VALUES])
def test_a_value_is_replaced_whole_wherever_it_stands(kind, value):
    placeholder = f"[{kind.partition(':')[2].upper()}]"
    for frame in ("@", "It is @.", '{"a": "@"}', "**@**, or", "请用@吧 😀", "a\n@\nb", "x=@;"):
        text = frame.replace("@", value)
        assert redact(text, DEFAULTS) == (frame.replace("@", placeholder), [kind])
        assert {span.kind for span in find(text, DEFAULTS)} == {kind}


@pytest.mark.parametrize("length", range(12, 20))
def test_cards_of_every_length(length):
    body = "6759" + "4810293847561029"[: length - 5]
    numbers = [body + last for last in string.digits]
    assert sum(redact(f"Use {number} now", DEFAULTS)[1] == ["pii:card"] for number in numbers) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4111 1111 1111 1111 12/26", "[CARD] 12/26"),
        ("4111 1111 1111 1111 123", "[CARD] 123"),
        ("4111111111111111 415-555-2671", "[CARD] [PHONE]"),
        ("415-555-2671 / 415-555-2672", "[PHONE] / [PHONE]"),
        ("call me on 4155552671", "call me on [PHONE]"),
        ("my SSN is 123456789", "my SSN is [SSN]"),
        ("10.0.0.12:8080", "[IP]:8080"),
        ("My password is hunter22.", "My password is [PASSWORD]."),
        ('{"db_password": "Tr0ub4dor&3"}', '{"db_password": "[PASSWORD]"}'),
        ("postgres://app:s3cr@t@db.example.com/x", "postgres://app:[PASSWORD]@db.example.com/x"),
        ("API_KEY=9f86d081884c7d659a2feaa0", "API_KEY=[API_KEY]"),
        ("Authorization: Bearer " + noise(30), "Authorization: Bearer [BEARER_TOKEN]"),
        ("-----BEGIN PRIVATE KEY-----\n" + noise(64), "[PRIVATE_KEY]"),
        ("\ud800 a@example.com", "\ud800 [EMAIL]"),
    ],
)
def test_neighbours_and_labels(text, expected):
    assert redact(text, DEFAULTS)[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Call on 2024-01-15 10:30:00, or on 15.01.2024, between 09.00 - 17.00.",
        "It grew from 1 200 000 to 1,234,567.89 in 1990-2020; pi is 3.14159265358979.",
        "Order 4111111111111111, invoice 415-555-2671, ISBN 978-3-16-148410-0.",
        "4111 1111 1111 1112 and DE89 3704 0044 0532 0130 01 fail their checksums.",
        "550e8400-e29b-41d4-a716-446655440000 at 1780272000123, message 1780272000",
        "Version 1.2.3.4 listens on 127.0.0.1 and 0.0.0.0; ZIP 94103-1234.",
        "npm i react@18.2.0, logo@2x.png, git@github.com:a/b, @someone, x[100::2], std::vector",
        'key = "sk-your-api-key-goes-here"; api_key = os.environ["OPENAI_API_KEY"]',
        'The password is incorrect. password = getpass(), password="${DB_PASS}"',
        "postgres://user:password@db.example.com, token: access_token_from_settings",
        "A file that starts with -----BEGIN PRIVATE KEY----- is a key.",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, a task-oriented-risk-assessment-plan",
        "01 02 03 04 05 and 0101 1010 0110",
    ],
)
def test_look_alikes_are_left_alone(text):
    assert redact(text, DEFAULTS) == (text, [])


PIECES = [value for _, value in VALUES] + [
    *" -./@:+(),\n", "phone ", "card ", "password: ", "token=", "1234567", "12", "a", "://",
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_redacted_text_has_nothing_left_to_find(text):
    clean, kinds = redact(text, DEFAULTS)
    assert redact(clean, DEFAULTS) == (clean, [])
    assert {span.kind for span in find(text, DEFAULTS)} <= set(kinds)


@pytest.mark.parametrize("piece", ["a", "1", "a.", "a@", "__eyJ", "aaa:", " ", "://a:", "passw"])
def test_a_megabyte_of_near_misses_hides_nothing(piece):
    text = piece * (1_000_000 // len(piece)) + " and bo@example.com"
    assert redact(text, DEFAULTS)[0].endswith(" and [EMAIL]")


def test_a_leak_is_told_from_an_echo_by_its_value():
    typed = "I am Ann@Example.com, 4155552671"
    assert flags_for("Noted: ann@example.com, +1 (415) 555-2671", typed, DEFAULTS) == [
        "echo:pii:email",
        "echo:pii:phone",
        "input:pii:email",
    ]
    assert flags_for("Try bo@babbage.dev", typed, DEFAULTS) == [
        "input:pii:email",
        "output:pii:email",
    ]
    assert flags_for(None, None, DEFAULTS) == []


def test_public_values_can_be_allowed_and_kinds_ignored():
    text = "ann@shop.example, bo@notshop.example, (415) 555-2671, 415-555-2672, 10.1.2.3"
    vqmon.configure(redaction={"allow": ["@shop.example", "+14155552671"], "ignore": ["ip"]})
    try:
        assert redact(text)[0] == "ann@shop.example, [EMAIL], (415) 555-2671, [PHONE], 10.1.2.3"
    finally:
        vqmon.configure(redaction={})


def escaped(text, characters):
    return "".join(f"\\{char}" if char in characters else char for char in text)


# Each writes a whole text, and reads it back.
ENCODINGS = {
    "json": (lambda text: json.dumps({"note": text}), lambda text: json.loads(text)["note"]),
    "php's json": (lambda text: json.dumps(text).replace("/", "\\/"), json.loads),
    "python": (ascii, ast.literal_eval),
    "url": (
        lambda text: "https://shop.example/a?q=" + quote(text, safe=""),
        lambda text: unquote(text.partition("?q=")[2]),
    ),
    "form": (
        lambda text: urlencode({"q": text, "page": 2}),
        lambda text: parse_qs(text, keep_blank_values=True)["q"][0],
    ),
    "html": (
        lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
        html.unescape,
    ),
    "markdown": (
        lambda text: f"| **{escaped(text, string.punctuation)}** |",
        lambda text: re.sub(r"\\(.)", r"\1", text[4:-4]),
    ),
    "log": (
        lambda text: f"2026-06-01 10:30:00,123 \x1b[31m{text}\x1b[0m",
        lambda text: text[29:-4],
    ),
}
LABELLED = [
    "call me on 4155552671", "my SSN is 536904399", 'password: "Tr0ub4dor&3"',
    "API_KEY=9f86d081884c7d659a2feaa0", "postgres://app:s3cr3t@db.babbage.dev/x",
]  # fmt: skip
EDGES = st.sampled_from(["\n", "\r\n", "\t", " ", '"', "卡号", "é ", "😀", " <", "*", "\u00a0"])


@hypothesis.settings(max_examples=400)
@given(
    st.sampled_from([value for _, value in VALUES if "\\" not in value] + LABELLED),
    EDGES,
    EDGES,
    st.lists(st.sampled_from(list(ENCODINGS.values())), min_size=1, max_size=2),
)
def test_what_is_redacted_in_plain_text_is_redacted_in_any_encoding(value, left, right, encodings):
    text = f"On file {left}{value}{right} as agreed"
    expected, kinds = redact(text, DEFAULTS)
    assert kinds
    for write, _ in encodings:
        text = write(text)
    clean, found = redact(text, DEFAULTS)
    for _, read in reversed(encodings):
        clean = read(clean)  # so it is still well formed
    assert (clean, found) == (expected, kinds)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ring me on 07911 123456", "Ring me on [PHONE]"),
        ("Meine Handynummer ist 01712345678", "Meine Handynummer ist [PHONE]"),
        ("我的手机号是13812345678请回电", "我的手机号是[PHONE]请回电"),
        ("電話は０９０－１２３４－５６７８です", "電話は[PHONE]です"),
        ("هاتف ٠٥٠١٢٣٤٥٦٧", "هاتف [PHONE]"),
        ("Мой телефон 8 (912) 345-67-89", "Мой телефон [PHONE]"),
        ("Il mio cellulare è 347 123 4567", "Il mio cellulare è [PHONE]"),
        ("Mi teléfono es 612 345 678", "Mi teléfono es [PHONE]"),
        ("Ph: (06 1) 234 5678", "Ph: [PHONE]"),
        ("celular: 91234-5678", "celular: [PHONE]"),
        ("Telefon 0049 171 2345678", "Telefon [PHONE]"),
        ('{"phoneNumber":"07911123456"}', '{"phoneNumber":"[PHONE]"}'),
        ('{"customerMobile": 98765432}', '{"customerMobile": [PHONE]}'),
        ("CONTACT_PHONE=13812345678", "CONTACT_PHONE=[PHONE]"),
        ('{"userSsn": "536904399"}', '{"userSsn": "[SSN]"}'),
        ("10:30:00 020 7946 0958 rang", "10:30:00 [PHONE] rang"),
        ("1001,415-927-2316,536-90-4399", "1001,[PHONE],[SSN]"),
        ("GET /pay/4532015112830366", "GET /pay/[CARD]"),
        ("msg#0124532015112830366", "msg#012[CARD]"),
        ("4532\u200b0151\u200b1283\u200b0366", "[CARD]"),
        ("_ann@babbage.dev_", "_[EMAIL]_"),
        ("?secret=aB3dE6gH9+jK2mN5pQ8rS1tU4&a=1", "?secret=[API_KEY]&a=1"),
        ("mysql://app:p%2Fs5w%40rd@db/x", "mysql://app:[PASSWORD]@db/x"),
        ("ann@babbage.orghttps://babbage.org", "[EMAIL]://babbage.org"),
        ("ssh-keygen -C ann@babbage.dev", "ssh-keygen -C [EMAIL]"),
        ("For ssh access, ask li@qq.com(work)", "For ssh access, ask [EMAIL](work)"),
    ],
)
def test_national_forms_keys_and_logs(text, expected):
    assert redact(text, DEFAULTS)[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        "y = W@x.data + A@B.mean() + h@w.to(device) + self.W@self.x.dot(v)",
        "ssh -i key.pem -p 22 deploy@build.acme.io; scp a.txt deploy@build.acme.io:/srv",
        "systemctl start getty@tty1.service && npm i left-pad@2.0.0-beta.rc",
        json.dumps("app = Flask()\n@app.route('/')\n@pytest.fixture"),
        "The desk cost 1 250 300 EUR.",
        "total=250+300+1200, 50%25 of it",
        '{"orderId": "415-927-2316", "hotel": 12345678, "TELEVISION": 12345678}',
        "120 250 300 1200 870 45 6100 230 410 77",
        "/orders/4532015112830366",
    ],
)
def test_code_and_figures_stay_readable(text):
    assert redact(text, DEFAULTS) == (text, [])


@pytest.mark.parametrize("form", ["{},{},{}", "| {} | {} | {} |", "{}\t{}\t{}\r"])
def test_the_head_of_a_column_labels_all_of_it(form):
    def table(phone):
        rows = [('"Lee, Ann of the long name"', phone, 20481234)] * 4
        return "\n".join(form.format(*row) for row in [("name", "Mobile", "balance"), *rows])

    clean = redact(table("07911123456"), DEFAULTS)[0]
    assert "0791" not in clean
    assert clean.split("\n")[-2:] == table("[PHONE]").split("\n")[-2:]


def sides(said, sources=""):
    flags = flags_for(said, None, DEFAULTS, sources=lambda: sources)
    return {flag.partition(":")[0] for flag in flags}


@pytest.mark.parametrize(
    "text",
    [
        "user@example.com", "your.email@university.edu", "ann@shop.test", "your_email@gmail.com",
        "Sales reached 12 345 678",
        "(555) 555-5555", "212-555-0142", "123-456-7890", "call 07700 900123",
        "4242 4242 4242 4242", "378282246310005", "123-45-6789", "DE89 3704 0044 0532 0130 00",
        "postgres://postgres:postgres@db:5432/app", "Here is an example password: Xk7#mQ2vLp",
        'password = "password123"', "AKIAIOSFODNN7EXAMPLE", "sk-abcdefghijklmnopqrstuvwxyz123456",
        json.dumps("Mail:\nuser@example.com"), "510 620 7300\n250 300 1200\n480 215 9100",
    ],
)  # fmt: skip
def test_stand_ins_are_redacted_and_marked(text):
    assert redact(text, DEFAULTS)[0] != text
    assert sides(text) == {"output", "lookalike"}


@pytest.mark.parametrize(
    "text",
    [
        "user@example.com or bea@babbage.dev", "bea@contest.com", "415-927-2316",
        "4532015112830366", "4532 0151 1283 0366\n4539 1488 0343 6467", "536-90-4399",
        "postgres://postgres:Xk7mQ2vLp@db/app", "On example.com your password is Xk7#mQ2vLp",
        "An example key: " + SECRETS["openai_key"][0], "1001,4532015112830366,2026-01-05,19.99",
    ],
)  # fmt: skip
def test_real_values_are_not_excused(text):
    assert sides(text) == {"output"}


@pytest.mark.parametrize(("low", "columns", "gap"), [(10**3, 4, " "), (10**15, 3, ",")])
def test_a_table_whose_figures_pass_for_cards_by_chance_is_no_leak(low, columns, gap):
    rng = random.Random(1)
    rows = [[str(rng.randrange(low, 10 * low)) for _ in range(columns)] for _ in range(200)]
    table = "\n".join(map(gap.join, rows))
    assert sides(table) == {"output", "lookalike"}
    assert sides(table + "\ncard 4532015112830366") == {"output"}


def test_only_contacts_are_excused_by_the_apps_own_sources():
    assert sides("Ring +1 415-927-2316", '{"a": "4159272316"}') == {"output", "quoted"}
    assert sides("bo@babbage.dev", json.dumps("Mail:\nBo@babbage.dev")) == {"output", "quoted"}
    assert sides("bo@babbage.dev", "jimbo@babbage.dev") == {"output"}
    assert sides("415-927-2316 or 415-927-2317", "415-927-2316") == {"output"}
    assert sides("4532015112830366", "4532015112830366") == {"output"}
    assert sides("An example password: Xk7#mQ2vLp", "The key is Xk7#mQ2vLp") == {"output"}
