import codecs

import pytest

from glassmind_platform.config.loading import load_config
from glassmind_platform.config.values import seconds_of
from glassmind_platform.errors import UsageError
from support.lake import claim_block


def load(tmp_path, content):
    path = tmp_path / "glassmind.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path)


@pytest.mark.parametrize(
    ("text", "place", "remedy"),
    [
        pytest.param(
            claim_block(at_least=38), 'claim "goal" has at_least = 38', "Write at_least = 0.38", id="percent"
        ),
        pytest.param(
            claim_block(tolerence=0.1), 'unknown key "tolerence"', "Did you mean tolerance?", id="misspelt"
        ),
        pytest.param(
            claim_block().replace("at_least", "atleast"), '"atleast"', "at_least?", id="misspelt threshold"
        ),
        pytest.param(
            claim_block().replace("at_least = 0.9", ""), "no threshold", "at_least or at_most", id="none"
        ),
        pytest.param(claim_block(at_least=0.1, at_most=0.9), "two thresholds", "either", id="both"),
        pytest.param(claim_block(at_least=0.05), "could never be falsified", "Tighten", id="unfalsifiable"),
        pytest.param(
            claim_block(at_most=0.96), "could never be falsified", "Tighten", id="unfalsifiable, mirrored"
        ),
        pytest.param(
            claim_block(at_least="0.9"), 'at_least = "0.9"', "a number, without quotes", id="quoted"
        ),
        pytest.param(claim_block(at_least=True), "at_least = true", "a number", id="true for a number"),
        pytest.param(claim_block().replace("0.9", "nan"), "at_least", "finite", id="NaN"),
        pytest.param(
            claim_block(tolerance=-1), "tolerance = -1", "greater than or equal to 0", id="negative"
        ),
        pytest.param(
            claim_block(rule="bayes"), 'rule = "bayes"', "'fixture' or 'sequential'", id="an unknown rule"
        ),
        pytest.param(claim_block(horizon="a month"), "horizon", 'like "30d"', id="not a duration"),
        pytest.param(claim_block(range=[1, 0]), "range", "lowest value first", id="a range upside down"),
        pytest.param(claim_block(min_n=50, window=10), "min_n = 50", "Raise window", id="never enough"),
        pytest.param(claim_block() * 2, 'claim "goal" twice', "its own id", id="the same id"),
        pytest.param("[[claim]]\nat_least = 0.9", "claim number 1 lacks the key id", "Add id", id="no id"),
        pytest.param("[claim]\nid = 'a'", "claim", "[[claim]]", id="single brackets"),
        pytest.param("[[claims]]\nid = 'a'", '"claims"', "Did you mean claim?", id="a misspelt section"),
        pytest.param(
            "[governance]\nselfmodel_binding = 'yes'", "[governance]", "true or false", id="not a boolean"
        ),
        pytest.param(
            "[governance]\npolicy = { x = inf }", "policy", "cannot be hashed", id="an unhashable policy"
        ),
        pytest.param(
            "[suite.unit]\ncommand = 'pytest -q'", "[suite.unit] has command", "a list", id="a shell line"
        ),
        pytest.param("[suite.u]\ncommand = ['{output}']", "{output}", "Only {out}", id="a placeholder"),
        pytest.param(
            "[redaction]\npatterns = ['(']", "[redaction]", "regular expression", id="a broken pattern"
        ),
        pytest.param("\n\nid = ", "line 3", "Correct that line", id="not TOML"),
        pytest.param("[[claim]]\nid =\u00a0'a'", "line 2", "NO-BREAK SPACE", id="pasted from a page"),
        pytest.param("id = \u201ca\u201d", "column 6", "LEFT DOUBLE QUOTATION MARK", id="curly quotes"),
        pytest.param("```toml\n[governance]\n```", "line 1", "code fence", id="pasted from a chat"),
        pytest.param(claim_block().replace("0.9", "0,9"), "line 6", "like 0.38", id="a decimal comma"),
        pytest.param(claim_block().replace("0.9", "90%"), "line 6", "percent sign", id="a percent sign"),
        pytest.param(r'redaction.patterns = ["A-\d"]', "line 1", "single quotes", id="a backslash"),
        pytest.param("x = " + "[" * 5000, "nested too deeply", "Flatten", id="very deep"),
    ],
)
def test_a_bad_config_names_the_place_and_the_remedy(tmp_path, text, place, remedy):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, text + "\n")
    assert all(part in str(raised.value) for part in ("glassmind.toml", place, remedy)), raised.value


def test_defaults_are_those_of_the_manual(tmp_path):
    config = load(tmp_path, claim_block(at_least=50, range=[0, 100]))
    claim = config.claim[0].to_claim()
    assert (claim.tolerance, claim.min_n, claim.min_coverage, claim.alpha, claim.window) == (
        5,
        20,
        0.95,
        0.05,
        200,
    )
    assert (claim.horizon_seconds, config.evidence.settle, config.governance.selfmodel_binding) == (
        30 * 86_400,
        86_400,
        True,
    )


@pytest.mark.parametrize(
    "save",
    [lambda text: codecs.BOM_UTF8 + text.encode(), lambda text: text.replace("\n", "\r\n").encode("utf-16")],
)
def test_a_config_as_editors_save_it_reads_the_same(tmp_path, save):
    assert load(tmp_path, save(claim_block())) == load(tmp_path, claim_block())


def test_a_date_in_the_policy_is_its_text(tmp_path):
    assert load(tmp_path, "[governance]\npolicy = { since = 2026-01-31 }").governance.policy == {
        "since": "2026-01-31"
    }


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1.5h", 5400), ("1d 12h", 129_600), ("2w", 1_209_600)]
)
def test_durations(text, seconds):
    assert seconds_of(text) == seconds
