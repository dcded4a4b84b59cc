"""The one path from text to tokens, and back.

On English it gives the tokens of pycocoevalcap's Java tokenizer: Penn Treebank rules, lower case, no punctuation.
Scripts that are written without spaces give one token a character.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
LETTER = rf"[[\p{{L}}\p{{M}}\u200c\u200d]--{UNSPACED}]"
ALNUM = rf"[{LETTER}\d]"
WORD = rf"{LETTER}{ALNUM}*(?:[.!?]{LETTER}{ALNUM}*)*"
PART = rf"(?:[dDoOlL]'{ALNUM})?{ALNUM}+"
SLASHED = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
HYPHENATED = rf"{PART}(?:[-_\u2010\u2011]{PART})*"
CLITIC = r"(?i:'(?:[smd]|re|ve|ll))"
ABBREVIATION = (
    r"(?i:mrs?|ms|drs?|profs?|sens?|reps?|lt|col|gen|govs?|adm|rev|maj|sgt|cpl|pvt|capt|ste?|ave|pres|lieut|hon|mt|ft"
    r"|jr|sr|bros|blvd|rd|esq|inc|cos?|corp|ltd|plc|dept|univ|assn|intl|vs|etc|al|cf|tel|est|ext|sq|ph\.d|bldg"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|calif|fla|ariz|colo|conn|mich|minn|ky)"
    r"|Miss|Mass|Wash|Penn|Ill|Ore|Tex|La|Pa|[A-Za-z](?:\.[A-Za-z])*"
)
# The longest match wins, and the earliest among equals. Where a rule has a group, only the group is the token.
RULES = [
    regex.compile(rule, regex.V1)
    for rule in (
        r"(?i)(can)not|(gon|wan)na|(got)ta|(lem|gim)me",
        r"(?i)([a-z]*[a-mo-z])n't",
        rf"({WORD}){CLITIC}",
        rf"(?i)n't|{CLITIC}(?![a-z])",
        r"(?i)'n'|'n(?![a-z])|'em(?![a-z])|'[2-9]0s|'till?|'cause|[ldj]'|ol'|dunkin'|somethin'|c'mon|'\d\d$",
        rf"[A-HJ-XZn]'{LETTER}{{2,}}|{LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{LETTER}*|(?i:y'(?={LETTER}))",
        rf"(?:{ABBREVIATION})\.",
        WORD,
        HYPHENATED,
        rf"((?:{WORD}|{HYPHENATED})\.)[,;:]",
        rf"{ALNUM}[A-Za-z0-9.,]*(?:-(?:[A-Za-z](?:\.[A-Za-z])+\.|[A-Za-z0-9]+))+",
        rf"{SLASHED}(?:/{SLASHED}){{1,2}}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"[A-Z]+(?:[+&][A-Z]+)+|[A-Z]*\$",
        rf"#{WORD}|@[A-Za-z_]\w*|https?://[^\s\"<>|()]*[^\s\"<>|.!?(){{}},-]|[\w.-]+@[\w.-]*\w",
        r"</?[A-Za-z!?][^>]*>",
        r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])(?![A-Za-z])",
        r"[?!]+|\.{3,}|-+|\*+|_+|#+|@+|<<|>>",
        rf"{UNSPACED}\p{{M}}*|.",
    )
]
BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
SPELLINGS = {"£": "#", "€": "$", "¢": "cents", "½": "1/2", "¼": "1/4", "¾": "3/4"}
DROPPED = regex.compile(
    r"""['"`.?!,:;]|\.{3,}|-{1,4}|[[\p{P}\p{C}\p{So}&&[^\x00-\x7f]]--[°©®]]|\p{C}|\p{M}+""", regex.V1
)
SIMPLIFIED = str.maketrans({"’": "'", "‘": "`", "\u00ad": None, "\u200b": " ", "\ufeff": " ", "|": " "})
LONGEST_RUN = 200  # The rules take quadratic time, so a longer run without a space is read in pieces.

# A lone letter keeps its full stop, as an initial, unless a sentence ends there.
_SENTENCE_END = re.compile(
    r"\.(?<=[A-Za-z]\.)(?<!\S..)(?=\s*$|\s+(?:A|An|The|This|That|There|These|They|It|He|She|In|At|One|Some)\s)"
)
_is_unspaced = lru_cache(1 << 16)(regex.compile(UNSPACED).match)
_is_clitic = re.compile(r"n't$|'([smd]|re|ve|ll)$|-r[rsc]b-$|%$").match
_unescaped = {escaped: bracket for bracket, escaped in BRACKETS.items()}


def tokenize(text: str) -> list[str]:
    if "." in text:
        text = _SENTENCE_END.sub(" .", text)
    return [token for run in text.split() for token in _tokenize_run(run)]


@lru_cache(maxsize=1 << 17)
def _tokenize_run(run: str) -> tuple[str, ...]:
    tokens = []
    for text in unicodedata.normalize("NFC", run).translate(SIMPLIFIED).replace("&amp;", "&").split():
        position = 0
        while position < len(text):
            matches = (rule.match(text, position, position + LONGEST_RUN) for rule in RULES)
            match = max(filter(None, matches), key=lambda match: match.end())
            token = match[match.lastindex or 0]
            position += len(token)
            if not DROPPED.fullmatch(token):
                token = BRACKETS.get(token) or SPELLINGS.get(token) or token.lower()
                tokens.append(token.replace("(", "-lrb-").replace(")", "-rrb-"))
    return tuple(tokens)


def readable(token: str) -> str:
    return _unescaped.get(token, token)


def detokenize(tokens: Iterable[str]) -> str:
    """Text for people, which `tokenize` splits into the same tokens."""
    text, last = "", ""
    for token in tokens:
        joined = (
            not last
            or last in ("-lrb-", "-lsb-", "-lcb-")
            or _is_unspaced(token)
            or _is_unspaced(last)
            or (_is_clitic(token) and tokenize(readable(last) + readable(token)) == [last, token])
        )
        text += readable(token) if joined else f" {readable(token)}"
        last = token
    return text
