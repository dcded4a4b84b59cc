"""Telling English captions from others, for the few parts that know only English."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

ENGLISH = {"the", "of", "and", "with", "is", "are", "on", "at", "to", "his", "her", "their", "this", "while", "by"}
# Frequent short words of other languages that are written in Latin letters.
OTHER = {
    *("der", "die", "das", "ein", "eine", "einem", "und", "mit", "auf", "een", "het", "op", "en", "ett", "och", "og"),
    *("le", "la", "les", "un", "une", "et", "de", "dans", "sur", "el", "los", "una", "con", "um", "uma", "com", "il"),
    *("di", "che", "na", "w", "z", "se", "je", "ja", "bir", "ve", "yang", "dan", "ang", "ng", "az", "egy", "wa"),
}


def is_english(captions: Iterable[str]) -> bool:
    text = " ".join(islice(captions, 5000)).lower()
    letters = [letter for letter in text if letter.isalpha()]
    if sum(not letter.isascii() for letter in letters) > 0.03 * len(letters):
        return False
    counts = Counter(text.split())
    return sum(counts[word] for word in ENGLISH) >= sum(counts[word] for word in OTHER)
