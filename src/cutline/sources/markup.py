"""Markup that is not part of a caption: a model's special tokens, and HTML."""

import re
from html import unescape
from html.parser import HTMLParser

# `<unk>` is absent: it stands for a word, so removing it would change the caption.
TOKEN_NAMES = "/?s|pad|start|end|bos|eos|sos|end_of_utterance|end_of_turn"
SPECIAL_TOKEN = re.compile(rf"<(?:{TOKEN_NAMES}|{TOKEN_NAMES.upper()}|\|\w+\|)>|\[(?:CLS|SEP|PAD)\]")

BLOCK_TAGS = (
    *("p", "div", "br", "hr", "ul", "ol", "li", "dl", "dt", "dd", "table", "tr", "td", "th", "blockquote", "pre"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "figure", "figcaption", "center", "body"),
)
INLINE_TAGS = ("a", "b", "i", "u", "em", "strong", "span", "font", "small", "sub", "sup", "mark", "code", "cite")
HIDDEN_TAGS = ("script", "style", "title", "template")
# A caption may quote a tag, so only a closed text element, a line break or a leading block makes it HTML.
HTML_ELEMENT = re.compile(
    rf"</(?:{'|'.join(BLOCK_TAGS + INLINE_TAGS)})\s*>|<br\s*/?>|^<(?:{'|'.join(BLOCK_TAGS)})[\s>]", re.IGNORECASE
)
CHARACTER_REFERENCE = re.compile(r"&(?:[a-zA-Z]\w{1,31}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def remove_special_tokens(text: str) -> str:
    return SPECIAL_TOKEN.sub(" ", text) if "<" in text or "[" in text else text


def convert_html_to_text(text: str) -> str:
    """The text that a browser shows for `text`, apart from whitespace. Plain text is returned unchanged."""
    if "<" in text and HTML_ELEMENT.search(text):
        parser = _TextExtractor()
        parser.feed(text)
        parser.close()
        return "".join(parser.fragments)
    return CHARACTER_REFERENCE.sub(lambda match: unescape(match[0]), text) if "&" in text else text


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.fragments: list[str] = []
        self.hidden_tag: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in BLOCK_TAGS:
            self.fragments.append(" ")
        elif tag in HIDDEN_TAGS and not self.hidden_tag:
            self.hidden_tag = tag

    def handle_endtag(self, tag: str) -> None:
        if tag in BLOCK_TAGS:
            self.fragments.append(" ")
        elif tag == self.hidden_tag:
            self.hidden_tag = None

    def handle_data(self, data: str) -> None:
        if not self.hidden_tag:
            self.fragments.append(data)
