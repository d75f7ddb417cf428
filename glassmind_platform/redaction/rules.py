"""What a secret looks like, and what it is called.

Every pattern runs in linear time: it fails within a bounded distance, or cannot start again inside the
run that it failed on, or consumes what it read.

An imported session's id was once made under the `FIRST` rules alone. So those stay as they are, and new
rules are added beside them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Final, Literal

REDACTED: Final = "[REDACTED]"

Test = Callable[[object], bool]
"""Whether a value is a secret, given the name that it stands under."""

_PASSWORD_NAMES = r"pass(?:word|wd|phrase)|[_-]pwd"
_SECRET_NAMES = (
    r"secret|credentials?|authorization"
    r"|(?:api|access|secret|private|signing|encryption|account|subscription)[_-]?keys?"
    r"|(?:access|auth|refresh|api|bearer|session|security|private|csrf|github|gitlab|slack|hf)[_-]?token"
)
_CODE_NAMES = (
    r"(?:card|cc|account|acct|routing|passport|social_security|drivers?_licen[cs]e)_(?:number|num|no)"
    r"|(?:credit|debit|payment)_card|card_(?:pin|expiry|verification_value)|cv[vc]|iban|ssn|(?:tax|national)_id"
    r"|[th]?otp|passcode|(?:[th]?otp|mfa|2fa|two_factor)_(?:token|seed)"
    r"|(?:security|verification|auth|authorization|recovery|backup|pin|sms|cv[vc]|[th]?otp|mfa|2fa|two_factor"
    r"|one_time)_codes?"
).replace("_", "[_ -]?")
_KEY_OWNERS = (
    "admin|app|application|auth|client|consumer|deploy|developer|functions|hmac|jwt|licen[cs]e|master|role"
    "|service|shared|ssh|storage|webhook|anthropic|azure|cohere|gemini|google|groq|mistral|openai|stripe"
)
_NAME_ENDING = r"(?:_?\d{1,2}|_(?:value|base|confirm|confirmation))?"

OPAQUE: Final = r"(?:(?=[\w.+/=~-]{0,23}\d)[\w.+/=~-]{12,}|[\w.+/=~-]{24,})"
# In a `repr` or a URL, the character before a token may be the end of an escape.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_QUOTE = r"""\\{0,3}["']?"""
_ASSIGNED = rf"{_QUOTE}[ \t]{{0,8}}(?:=>|[:=](?![:=]))[ \t]{{0,8}}"
# Lazy runs of single characters: a repeated group would take memory for each repeat.
_VALUE = (
    r'(?:b?"(?P<double>.*?)(?=(?<!\\)"|(?<=\\\\)"|\n|\Z)'
    r"|b?'(?P<single>.*?)(?=(?<!\\)'|(?<=\\\\)'|\n|\Z)"
    r"""|\\{1,3}["'](?P<escaped>[^"'\\\n]*)"""
    r"|(?:(?:bearer|basic|token) )?"
    r"""(?P<bare>\[REDACTED\](?=[;,~]|\.(?!\S))|[^\s"'&][^\s"']*?(?=[\s"']|&\w{1,40}=|\Z)))"""
)
_NAMING = rf"(?:name|key|header|field){_ASSIGNED}{_QUOTE}(?P<name>[\w.-]{{1,64}}+)"
_BETWEEN_FIELDS = rf"{_QUOTE}[,\s]{{1,40}}{_QUOTE}"
_NOT_SECRETS = frozenset({"", "none", "null", "true", "false", "str", "string", "{", "[", "[redacted"})
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_CARD_NUMBER = re.compile(
    r"(?:4\d|6[25]|35)\d{14}(?:\d{3})?|(?:5[1-5]\d\d|2[2-7]\d\d|6011|64[4-9]\d)\d{12}|3[47]\d{13}|3[068]\d{12}",
    re.ASCII,
)
_LONG_NUMBER = re.compile(r"[0-9][0-9]{2}(?:[0-9]{11}|[0-9][ -][0-9]{4}[ 0-9-]{6}|-[0-9]{2}-[0-9]{4})")
NAMES_AN_ID: Final = re.compile(r"(?:^|[\W_])(?i:id|episode|session|agent|source|name|sha256)\Z|[a-z]I[dD]\Z")


def always(value: object) -> bool:
    return True


def _no_number(value: object) -> bool:
    return not isinstance(value, int | float)


def _like(pattern: str) -> Test:
    return lambda value: isinstance(value, str | int) and re.match(pattern, str(value), re.ASCII) is not None


def _is_credential(value: object) -> bool:
    return isinstance(value, str) and _like(rf"{OPAQUE}\Z|[\w.-]{{1,64}}=\S")(value)


_is_opaque = _like(rf"(?:(?i:basic|bearer|token) )?(?=[^A-Za-z]*[A-Za-z]){OPAQUE}\Z")

_FIRST_NAMES: Final[tuple[tuple[str, Test], ...]] = (
    (rf"(?:{_PASSWORD_NAMES})s?", always),
    (rf"{_SECRET_NAMES}|secrets", _no_number),
    # A language model's tokens and a game's cookies are ordinary data.
    (r"token|cookies?", _is_credential),
)
# These match whole words. Where a word has an everyday sense too, the value must look the part.
_LATER_NAMES: Final[tuple[tuple[str, Test], ...]] = (
    (rf"{_CODE_NAMES}|password|(?:db|smtp|mail|user|admin|proxy|ftp)_pass|(?:seed|recovery)_phrase", always),
    (_SECRET_NAMES, _no_number),
    (rf"(?:{_KEY_OWNERS})_?key|auth|jwt|bearer|phpsessid|jsessionid", _is_opaque),
    ("pwd", _like(r"(?![/~]|[A-Za-z]:\\)")),
    ("pin", _like(r"\d{4,8}\Z")),
    ("pan|card|cc", _like(r"(?:\d[ -]?){13,19}\Z")),
    ("mnemonic", _like(r"(?:[a-z]+ ){11}")),
)
_KEY_VARIABLE = re.compile(
    r"[A-Z0-9]_(?<!CACHE_)(?<!SORT_)(?<!PUBLIC_)(?<!PUB_)(?<!PRIMARY_)(?<!FOREIGN_)(?<!PARTITION_)"
    r"(?<!IDEMPOTENCY_)(?<!OBJECT_)(?<!S3_)(?<!GPG_)(?<!ROW_)(?<!GATE_)KEY\Z"
)


def first_test_for(name: str) -> Test | None:
    return next((test for names, test in _FIRST_NAMES if re.search(rf"(?i)(?:{names})\Z", name)), None)


@lru_cache(8192)
def test_for(name: str) -> Test | None:
    """None where the name says nothing of a secret."""
    words = _WORD_BREAK.sub("_", name).lower()
    later = (test for names, test in _LATER_NAMES if re.search(rf"(?:^|_)(?:{names}){_NAME_ENDING}\Z", words))
    return next(later, None) or first_test_for(name) or (_is_opaque if _KEY_VARIABLE.search(name) else None)


def hide_all(match: re.Match[str]) -> str:
    return REDACTED if match[0] else ""


def _hide_secret(match: re.Match[str]) -> str:
    text = match.string
    return text[match.start() : match.start("secret")] + REDACTED + text[match.end("secret") : match.end()]


def hide_value(match: re.Match[str]) -> str:
    quoting = match.lastgroup or "bare"
    value = match[quoting]
    secret = value.rstrip(",;:)]}") if quoting == "bare" else value
    if secret == REDACTED or secret.lower() in _NOT_SECRETS:
        return match[0]
    return match.string[match.start() : match.start(quoting)] + REDACTED + value[len(secret) :]


def _names_a_secret(name: str, value: str) -> bool:
    test = test_for(name)
    return test is not None and value.lower() not in _NOT_SECRETS and test(value)


def _hide_if_named(match: re.Match[str]) -> str:
    return _hide_secret(match) if _names_a_secret(match["name"], match["secret"]) else match[0]


def _hide_if_later_named(match: re.Match[str]) -> str:
    is_prose = re.search(r": (?:[A-Za-z][a-z]*|\d{1,2}|[01]\.\d+)\.?\Z", match[0])  # As in "otp: required".
    return match[0] if is_prose or first_test_for(match["name"]) else _hide_if_named(match)


def _hide_value_if_named(match: re.Match[str]) -> str:
    value = match[match.lastgroup or "bare"]
    is_score = match.lastgroup == "bare" and re.match(r"[01](?!\w)", value)
    return hide_value(match) if not is_score and _names_a_secret(match["name"], value) else match[0]


def _hide_both_if_named(match: re.Match[str]) -> str:
    is_secret = any(_names_a_secret(match["name"], match[side].strip('"')) for side in ("old", "new"))
    return f"{match['name']} was {REDACTED} and is {REDACTED}" if is_secret else match[0]


def is_a_card_number(value: object) -> bool:
    """By the prefixes and lengths of the large networks, and Luhn's check digit."""
    if type(value) is int and 10**13 < value < 10**19:
        value = str(value)
    if type(value) is not str or not _CARD_NUMBER.fullmatch(value):
        return False
    digits = [*map(int, reversed(value))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _hide_card_number(match: re.Match[str]) -> str:
    """Digits that are the whole text may be an episode's name, so their field decides."""
    groups = re.split("([ -])", match[0])
    if len(groups) == 1 and match[0] == match.string:
        return match[0]
    # The last group may be what follows the number, such as its expiry.
    for end in (len(groups), len(groups) - 2):
        if is_a_card_number("".join(groups[:end:2])):
            return REDACTED + "".join(groups[end:])
    return match[0]


Place = Literal["text", "names", "long words", "numbers"]


def places_in(text: str) -> dict[Place, str]:
    """Prose has few long words, and few names before a `:` or an `=`. So most hints search very little."""
    lowered = text.lower()
    heads = lowered.replace(":", "=").split("=")[:-1]
    return {
        "text": lowered,
        "names": "=".join([head[-56:] for head in heads]) + "=" if heads else "",
        "long words": " ".join([word for word in lowered.split() if len(word) > 14]),
        "numbers": "#" if _LONG_NUMBER.search(text) else "",
    }


@dataclass(frozen=True)
class Rule:
    hints: tuple[str, ...]
    """The pattern runs only on text that holds one of these, in lower case: `in` is far faster."""
    source: str
    replace: Callable[[re.Match[str]], str]
    hinted_in: Place = "text"

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiled on first use, since most never run."""
        return re.compile(self.source)


def _shape(hints: str, pattern: str) -> Rule:
    return Rule(tuple(hints.split()), f"(?a){_START}(?:{pattern})", hide_all, "long words")


def _named(hints: str, pattern: str, replace: Callable[[re.Match[str]], str] = _hide_secret) -> Rule:
    assigns = _ASSIGNED in pattern or hints.endswith("=")
    return Rule(tuple(hints.split()), f"(?ai){pattern}", replace, "names" if assigns else "text")


def _prefixed(prefixes: str, tail: str) -> Rule:
    """The tail must hold a digit or a capital, so that a long name in snake case is no key."""
    starts = "|".join(map(re.escape, prefixes.split()))
    return _shape(prefixes.lower(), rf"(?:{starts})(?=[\w+/-]{{0,40}}?[0-9A-Z]){tail}")


def rule_for_names(folded: list[str]) -> Rule:
    names = "|".join("[_-]?".join(map(re.escape, name)) for name in folded)
    return _named("", rf"{_START}(?:{names}){_ASSIGNED}{_VALUE}", hide_value)


FIRST: Final = (
    _named(
        "-----begin",
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----(?s:.*?)(?:-----END [A-Z0-9 ]{1,50}-----|\Z)",
        hide_all,
    ),
    _named("@", r"""://[^\s/:"']*+:(?!\d{1,5}[?#,])(?P<secret>[^\s/"'<>]+)(?=@)"""),
    _named("pass pwd", rf"(?:{_PASSWORD_NAMES}){_ASSIGNED}{_VALUE}", hide_value),
    _named("secret credential authoriz key token", rf"(?:{_SECRET_NAMES}){_ASSIGNED}{_VALUE}", hide_value),
    _named("--", rf"--(?:password|api-key|token|secret) (?!-){_VALUE}", hide_value),
    _named("token", rf"token{_ASSIGNED}{_QUOTE}(?P<secret>{OPAQUE})"),
    _named("cookie", rf"""cookie{_ASSIGNED}["']?(?P<secret>[\w.-]{{1,64}}=[^\r\n"']+)"""),
    _named("bearer", rf"bearer[ \t]{{1,8}}(?P<secret>{OPAQUE})"),
    _named("sig= signature=", r"[?&](?:sig|x-amz-signature)=(?P<secret>[\w%+/=-]{16,})"),
    _named("hooks.slack", r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    _shape("sk-", r"sk-(?!learn)[\w-]{16,}"),
    _shape("k_live_ k_test_ whsec_", r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    _shape("akia asia", r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])"),
    _shape("aiza ya29.", r"(?:AIza|ya29\.)[\w-]{30,}"),
    _shape("ghp_ gho_ ghu_ ghs_ ghr_", r"gh[pousr]_[A-Za-z0-9]{20,}"),
    _shape("github_pat_ glpat-", r"(?:github_pat_|glpat-)[\w-]{20,}"),
    _shape("xox xapp-", r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}"),
    _shape("hf_ gsk_ npm_ r8_ xai- pplx-", r"(?:hf_|gsk_|npm_|r8_|xai-|pplx-)[A-Za-z0-9]{30,}"),
    _shape("pypi-age", r"pypi-AgE[\w-]{30,}"),
    _shape("eyj", r"(?<![_-])eyJ[\w-]{8,2048}+\.[\w-]{2,}(?:\.[\w-]*){0,3}"),
)

_FIELD_OF_CONNECTION = (
    r"""(?!\[REDACTED)(?P<secret>\{.{0,256}?\}(?=;|["'\s]|\Z)|[^;"'\s][^;"'\r\n]{0,256}+)"""
)
_WORD = r"(?<![\w-])(?P<name>[\w-]{2,64}+)"

_SHAPES: Final = (
    _prefixed(
        "tvly- lsv2_pt_ lsv2_sk_ nvapi- pcsk_ sk_car_ wandb_v1_ GOCSPX- dckr_pat_ glrt- gldt- glptt- glsa_ "
        "sntrys_ sntryu_ ATATT3 hvs. hvb. dp.pt. dp.st. sb_secret_ tskey- PMAK- NRAK- xkeysib- sq0atp- "
        "sq0csp- AGE-SECRET-KEY- tgp_v1_ cfut_",
        r"[\w-]{16,}=*",
    ),
    _prefixed(
        "sk_ ak_ ls__ csk- fw_ jina_ e2b_ ntn_ secret_ lin_api_ sbp_ phx_ pul- dop_v1_ doo_v1_ dor_v1_ "
        "shpat_ shpss_ shpca_ shppa_ rpa_ rnd_ nfp_ vcp_ figd_ esecret_ api_org_ bb_live_ rubygems_",
        r"[A-Za-z0-9]{22,}+[\w-]*",
    ),
    _prefixed("glc_ ABSK llx- pscale_tkn_ pscale_pw_ ops_eyJ", r"[\w+/-]{32,}=*"),
    _shape("dapi fc- key-", r"(?<![_-])(?:dapi|fc-|key-)[0-9a-f]{32}(?![A-Za-z0-9])"),
    _shape("pa- re_", r"(?<![_-])(?:pa-|re_)(?=[\w-]{0,40}?[A-Z])(?=[\w-]{0,40}?\d)\w{8}[\w-]{24,}"),
    _shape("sg.", r"SG\.[\w-]{16,64}+\.[\w-]{16,}"),
    _shape(
        "_pat_ _sk_ _api_",
        r"(?<!\\)[a-z][a-z0-9]{1,11}_(?:pat|sk|api)_(?=[a-z]{0,40}[0-9A-Z])[A-Za-z0-9]{24,}",
    ),
    _named(":aa", r"(?<!\d)\d{8,10}:(?P<secret>(?-i:AA)[\w-]{32,})"),  # A Telegram bot's.
)

RULES: Final = (
    # A connection string's fields end at a semicolon, and may hold spaces.
    _named("pwd= password=", rf"(?<=;) ?(?!(?-i:PWD=/))(?:pwd|password)={_FIELD_OF_CONNECTION}"),
    _named("pwd= password=", rf"(?<![\w-])(?:pwd|password)=(?!/){_FIELD_OF_CONNECTION}(?=;[\w ]{{1,32}}=)"),
    *FIRST,
    _named("pwd", rf"(?<![\w-])pwd{_ASSIGNED}(?!{_QUOTE}(?:[/~$]|[a-z]:\\))(?![ \t]){_VALUE}", hide_value),
    _named(
        "key= token= auth= pass= appid= app_id= sig= signature= jwt= sessionid= ticket=",
        r"(?:[?&#]|&amp;|\\u0026)(?:key|token|auth|pass|app_?id|sig|(?:x-goog-)?signature|jwt|sessionid|ticket)="
        r"(?P<secret>[\w%.+/=~-]{6,})",
    ),
    _named("code=", r"[?&]code=(?P<secret>[\w%.+/=~-]{20,})"),
    _named("@", r"://(?P<secret>(?=[a-z_-]{0,40}\d)[\w-]{20,}+):?@"),
    _named(
        "webhook hooks.",
        r"(?:discord(?:app)?\.com/api/webhooks|hooks\.slack\.com/(?:workflows|triggers)|hooks\.zapier\.com/hooks"
        r"|webhook\.office\.com/webhookb2)/(?P<secret>[\w/@-]{12,})",
    ),
    _named("curl", r"""curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[^\s:"']{0,64}+:(?P<secret>[^\s"']+)"""),
    _named("--", r"""--(?P<name>[\w-]{2,64}+) ["']?(?P<secret>[^\s"'-][^\s"']*)""", _hide_if_named),
    _named("</", r"<(?P<name>[\w-]{2,64}+)>(?P<secret>[^<]{1,4096}+)</", _hide_if_named),
    _named(
        "card cc cvv cvc iban ssn otp code number _num _no tax national mfa 2fa",
        rf"{_START}(?:{_CODE_NAMES})\d?{_ASSIGNED}{_QUOTE}"
        r"(?=[\w/-]{3})(?P<secret>[a-z-]{0,32}\d[\w/-]*(?: \d{2,6}){0,7})",
    ),
    _named(
        "key auth jwt sessid sessionid pass pin pan card otp cvv cvc",
        rf"""{_WORD}{_ASSIGNED}{_QUOTE}(?=[\w.+/~!@#$%^*-])(?P<secret>[\w.+/~!@#$%^*-]++={{0,2}}+)(?![\w=])""",
        _hide_if_later_named,
    ),
    _named("value", rf"{_NAMING}{_BETWEEN_FIELDS}value{_ASSIGNED}{_VALUE}", _hide_value_if_named),
    _named(
        "value",
        rf"""value{_ASSIGNED}\\{{0,3}}["'](?P<secret>[^"'\\\n]{{1,4096}}+){_BETWEEN_FIELDS}{_NAMING}""",
        _hide_if_named,
    ),
    _named(
        "key token authoriz secret pass",
        rf"""[(\[]b?["'](?P<name>[\w-]{{2,64}}+)["'], ?b?["'](?:basic |token )?(?P<secret>{OPAQUE})["']""",
        _hide_if_named,
    ),
    # As the decision graph words a difference of scope.
    Rule(
        (" and is ",),
        rf"{_WORD} was (?P<old>.{{1,60}}?) and is (?P<new>\".{{0,58}}?(?:(?<!\\)\"|…)|[^\s,]+)",
        _hide_both_if_named,
    ),
    *_SHAPES,
    # Card numbers, and then US social security numbers.
    Rule(
        ("#",),
        r"(?a)[2-6](?:(?<![\w./-].)|(?<=\\[nrt].))\d{3}"
        r"(?:\d{10,15}|[ -]\d{6}[ -]\d{4,5}|(?:[ -]\d{4}){3}(?:[ -]\d{3})?)(?!\w|[.-]\w)",
        _hide_card_number,
        "numbers",
    ),
    Rule(
        ("#",),
        r"(?a)[0-8](?:(?<![\w./-].)|(?<=\\[nrt].))\d\d(?<!000)(?<!666)-(?!00)\d\d-(?!0000)\d{4}(?!\w|[.-]\w)",
        hide_all,
        "numbers",
    ),
)
