"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """The text on one line, with no control characters for a terminal or a CI log to act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
