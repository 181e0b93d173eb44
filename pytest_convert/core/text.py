"""Small helpers for text that is shown."""


def printable(text: str) -> str:
    """The text on one line, with no control characters for a terminal or a CI log to act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def joined(*words: str | None) -> str:
    """The words that are given, with spaces between them."""
    return " ".join(word for word in words if word)
