"""Trimming a caption that reached the token limit to its last complete sentence."""

import regex

from cutline.text.tokenizer import Tokenizer
from cutline.text.treebank import ABBREVIATION

_SENTENCE_END = regex.compile(
    rf"""
    (?:
        (?<! \. | (?<![\w'’]) (?:{ABBREVIATION}) )  # Not an ellipsis or an abbreviation.
        (?<! (?:^|\n|[.:]\s) [\s*]* \d{{1,2}} )  # Not the number of a list item.
        (?! (?<=\d) \.\Z )  # Not a decimal point whose fraction was cut off.
        \.
      | [!?]
    )
    ["”’'»)\]*]* (?=\s|\Z)
    | [\p{{Sentence_Terminal}}--[.!?]]+ ["”’»)）」』]*  # The terminators of other scripts need no space after them.
    """,
    regex.VERBOSE | regex.V1,
)
_UNCLOSED_QUOTE_OR_BRACKET = regex.compile(r"""(?:(?<!\S)"|[“«(（「『])[^"”“»)）」』]*\Z""")


def trim_to_last_sentence(tokens: list[int], tokenizer: Tokenizer) -> list[int]:
    """The prefix of `tokens` that ends with the last complete sentence, or all `tokens` if no sentence is complete."""
    if not tokenizer.as_written:
        return tokens
    text = tokenizer.decode(tokens)
    sentence_ends = {
        match.end()
        for match in _SENTENCE_END.finditer(text)
        if not _UNCLOSED_QUOTE_OR_BRACKET.search(text[: match.end()])
    }
    if not sentence_ends:
        return tokens
    # Each decoded prefix maps to its smallest token count, which excludes trailing whitespace tokens.
    token_counts = {tokenizer.decode(tokens[:count]): count for count in range(len(tokens), 0, -1)}
    for end in sorted(sentence_ends, reverse=True):
        if text[:end] in token_counts:
            return tokens[: token_counts[text[:end]]]
    return tokens
