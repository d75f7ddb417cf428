import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glassmind_platform.errors import UsageError
from glassmind_platform.recorder.values import to_json_value
from glassmind_platform.redaction.redactor import Redactor

# Made-up keys are put together here, so that secret scanners pass over this file.
TAIL = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\nIBAAKC\n"


@pytest.mark.parametrize(
    "secret",
    [
        *(prefix + TAIL for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-")),
        *(prefix + TAIL for prefix in ("xoxb-", "hf_", "AIza", "gsk_", "npm_", "pypi-AgE")),
        *(
            prefix + TAIL
            for prefix in ("tvly-", "tvly-dev-", "nvapi-", "pcsk_", "dckr_pat_", "shpat_", "ntn_")
        ),
        *(prefix + TAIL for prefix in ("sk_", "pa-", "re_", "GOCSPX-", "hvs.", "glc_", "acme_pat_")),
        *(prefix + "0a1b" * 8 for prefix in ("fc-", "dapi", "jina_", "e2b_", "dop_v1_")),
        "lsv2_pt_" + "0a1b" * 8 + "_0123456789",
        f"SG.{TAIL}.{TAIL}",
        "sk-test-" + "x" * 24,
        "AKIA" + "IOSFODNN7EXAMPLE",
        f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}",
        PEM + "-----END RSA PRIVATE KEY-----",
    ],
)
@pytest.mark.parametrize("around", ["{}", "use {} here", "Client('{}')", r"'line\n{}'", "q=a%20{}"])
def test_a_key_is_known_by_its_shape(secret, around):
    assert Redactor().text(around.format(secret)) == around.format("[REDACTED]")


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("password={}", "hunter2"),
        ("DB_PASSWORD = '{}' # old", "two words"),
        ('{{"password": "{}", "n": 1}}', r"a\"b"),
        (r"{{\"api_key\": \"{}\"}}", "abc"),
        ("Login(user='ann', passwd={})", "p&ss"),
        ("https://x.test/?api_key={}&page=2", "abc"),
        ("postgres://ann:{}@db.test:5432/main", "p@ss:w"),
        ("redis://:{}@cache.test", "pw"),
        ("Authorization: Basic {}\nHost: x", "YW5uOnB3"),
        ("curl -H 'authorization: Bearer {}'", "abc"),
        ("sent Bearer {} twice", TAIL),
        ("Cookie: {}\nHost: x", "sid=abc; theme=dark"),
        ("token={}", TAIL),
        ("AWS_SECRET_ACCESS_KEY={}", "wJalr/K7MDENG"),
        ("mysql --password {} main", "hunter2"),
        ("cut short: {}", PEM),
        ("https://x.test/v1?key={}&page=2", "abcdefgh"),
        ("https://x.test/v1?q=a&appid={}#top", TAIL),
        ("https://x.test/back?code={}&state=1", TAIL),
        ("https://{}@git.test/a.git", TAIL),
        ("https://discord.com/api/webhooks/{}", f"1234/{TAIL}"),
        ("https://api.telegram.org/bot123456789:{}/send", "AA" + TAIL),
        ("Server=db;Uid=ann;Pwd={};Database=shop", "two words"),
        ("Server=db;PWD={};Database=shop", "{a;b}"),
        ("Pwd={};Server=db", "hunter2"),
        ("Server=db; Password={};Database=shop", "two words"),
        ("Server=db;Pwd={}", "hunter2"),
        ("connect(user='ann', pwd='{}')", "hunter2"),
        ('sent {{"name": "X-Api-Key", "value": "{}"}}', "abc"),
        ('sent {{"value": "{}", "name": "X-Api-Key"}}', "abc"),
        ("Header(name='Authorization', value='{}')", "Basic abc"),
        ("- name: DB_PASSWORD\n  value: {}\n", "hunter2"),
        ("Headers([('x-api-key', '{}')])", TAIL),
        ("<password>{}</password>", "hunter2"),
        ("curl -s -u ann:{} x.test", "hunter2"),
        ("login --client-secret {} now", "hunter2"),
        ("card_number={} paid", "4111 1111 1111 1111"),
        ("Card(cvv='{}')", "123"),
        ("your verification code: {}.", "123456"),
        ("pin={}", "4821"),
        ("WEATHER_KEY={} run", TAIL),
    ],
)
def test_a_secret_is_known_by_what_stands_before_it_and_a_second_pass_changes_nothing(around, secret):
    redacted = around.format("[REDACTED]")
    assert Redactor().text(around.format(secret)) == redacted
    assert Redactor().text(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=4096, token_count: 12, token: the, eos_token='</s>'",
        "key=yellow; the agent holds key: 3",
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "123e4567-e89b-12d3-a456-426614174000",
        "task-0123456789abcdef0123456789 uses sk-learn-compatible-estimators",
        "http://localhost:8080/a@b and http://x.test:80?to=ann@x.test",
        "the bearer of responsibilities",
        'def login(password: str): return password == stored or {"password": null}',
        "PWD=/home/ann",
        "HOME=/home/ann;PWD=/home/ann;LANG=C and pwd: /tmp",
        f"cache_key={TAIL} sort_key={TAIL} CACHE_KEY={TAIL} public_key={TAIL}",
        "https://chess.test/?key=e4&sort_key=created_at&code=404",
        f"chatcmpl-{TAIL} call_{TAIL} toolu_{TAIL} task_{TAIL} secret_santa_assignment_for_everyone",
        "pin=13, card: ace, otp: required, exit code: 12, hotpot=3",
        '{"name": "max_tokens", "value": 4096}',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize(
    ("key", "value", "hidden"),
    [
        ("password", 1234, True),
        ("clientSecret", "x", True),
        ("X-Api-Key", "x", True),
        ("Authorization", "x", True),
        ("access_token", "x", True),
        ("credentials", {"user": "ann"}, True),
        ("token", TAIL, True),
        ("Set-Cookie", "sid=1", True),
        ("token", "Hello", False),
        ("cookies", 3, False),
        ("secret", 42, False),
        ("has_password", True, False),
        ("api_key", None, False),
        ("max_tokens", 4096, False),
        ("token_count", 12, False),
        ("key", "yellow", False),
        *(
            (name, 123456, True)
            for name in ("card_number", "cardNumber", "Card Number", "CVV", "cvc2", "otp")
        ),
        *((name, "123456", True) for name in ("sms_otp", "mfaCode", "ssn", "iban", "pin", "pwd", "db_pass")),
        *(
            (name, TAIL, True)
            for name in ("api_key_2", "master_key", "OPENAI_KEY", "secret_key_base", "auth")
        ),
        *(
            (name, TAIL, False)
            for name in ("cache_key", "sort_key", "public_key", "key", "key_id", "step_key")
        ),
        ("pin", 13, False),
        ("pwd", "/home/ann", False),
        ("card", "queen of hearts", False),
        ("master_key", "gold", False),
        ("mnemonic", "MOV", False),
        ("discard_number", 3, False),
        ("status_code", 404, False),
        ("first_pass", "yes", False),
    ],
)
def test_a_value_is_known_by_its_key(key, value, hidden):
    assert Redactor().hides(key, value) is hidden


def test_a_users_rules_are_added_to_the_defaults():
    redactor = Redactor(patterns=[r"ACME-\d+", "z*"], keys=["patient_id"])
    assert redactor.text("ACME-77 patientId=9 password=x") == (
        "[REDACTED] patientId=[REDACTED] password=[REDACTED]"
    )
    assert redactor.hides("Patient-ID", 9)


def test_a_users_pattern_leaves_the_word_that_replaces_a_secret_whole():
    redactor = Redactor(patterns=["[A-Z]{4}"])
    assert redactor.text(redactor.text("WXYZ and ABCD")) == "[REDACTED] and [REDACTED]"


@pytest.mark.parametrize("rules", [{"patterns": ["("]}, {"patterns": "abc"}, {"keys": [1]}, {"keys": 1}])
def test_a_bad_rule_is_a_usage_error(rules):
    with pytest.raises(UsageError, match="redaction"):
        Redactor(**rules)


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "sk-", "eyJ-", r"\neyJ", "://a:", "password ", 'secret="', "token=a ", "-----BEGIN ", PEM),
        *(
            ";pwd={",
            "key=a",
            "key=a/",
            "tvly-",
            "SG.a-",
            "curl ",
            "value='",
            "a1 was and is ",
            "<a1>",
            "otp=a",
        ),
    ],
)
def test_a_secret_is_found_beside_megabytes_of_near_misses(unit):
    """Quadratic work on this input would not end."""
    text = f"ghp_{TAIL} @ " + unit * (2**21 // len(unit))
    assert Redactor().text(text).startswith("[REDACTED] @ ")


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (["mysql", "--password", "hunter2", "shop"], ["mysql", "--password", "[REDACTED]", "shop"]),
        ([(b"x-api-key", TAIL.encode())], [["x-api-key", "[REDACTED]"]]),
        (("Authorization", f"Basic {TAIL}"), ["Authorization", "[REDACTED]"]),
        (["password", "username"], ["password", "username"]),
        (["mysql", "--password", "--verbose"], ["mysql", "--password", "--verbose"]),
        ({"name": "X-Api-Key", "value": "abc"}, {"name": "X-Api-Key", "value": "[REDACTED]"}),
        ({"Key": "cvv", "Value": 123}, {"Key": "cvv", "Value": "[REDACTED]"}),
        ({"name": "leaked_password", "value": 0.5}, {"name": "leaked_password", "value": 0.5}),
        ({"name": "Accept", "value": "abc"}, {"name": "Accept", "value": "abc"}),
        (json.dumps({"credentials": {"user": "ann"}}), '{"credentials":"[REDACTED]"}'),
        (["train", "--max-tokens", "4096"], ["train", "--max-tokens", "4096"]),
    ],
)
def test_an_item_of_a_list_can_name_the_next_as_a_secret(value, kept):
    assert to_json_value(value, Redactor()) == kept
    assert Redactor().data(kept) == kept


PIECES = [
    *(
        "password",
        "Pwd",
        "api_key",
        "token",
        "otp",
        "pin",
        "name",
        "value",
        "?key",
        "--secret",
        "Bearer",
        "cookie",
    ),
    *("=", ": ", ";", '"', "'", " ", "&", ",", ".", "{", "}", "a", "1234", TAIL, "sk-", "://", "@"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_what_the_recorder_wrote_shows_no_secret_to_a_second_look(text):
    """Or else its bundle would be refused."""
    once = Redactor().text(text)
    assert Redactor().outbound.text(once) == once


# The numbers that payment networks publish for tests, and a social security number that was withdrawn.
@pytest.mark.parametrize(
    "number",
    [
        *("4111111111111111", "5555 5555 5555 4444", "6011-1111-1111-1117", "3782 822463 10005"),
        *("2223003122003222", "3566002020360505", "30569309025904", "078-05-1120"),
    ],
)
def test_a_card_or_social_security_number_is_known_by_its_shape(number):
    for around in ("pay with {}.", "it is {} 123", r"line\n{}"):
        assert Redactor().text(around.format(number)) == around.format("[REDACTED]")
    assert to_json_value({"number": number}, Redactor()) == {"number": "[REDACTED]"}


@pytest.mark.parametrize(
    "value",
    [
        pytest.param("order 4111111111111112", id="a wrong check digit"),
        pytest.param("at 1770091506000008", id="a time"),
        pytest.param("loss 0.4111111111111111", id="a fraction"),
        pytest.param("run-4111111111111111", id="part of a name"),
        pytest.param("on 2026-05-1120, call 555-123-4567 or 000-12-3456", id="other groups"),
        pytest.param({"episode": "4111111111111111", "userId": "4111111111111111"}, id="an id"),
        pytest.param({"clock": 4111111111111111}, id="a reading"),
    ],
)
def test_other_numbers_stay(value):
    assert Redactor().data(value) == value
