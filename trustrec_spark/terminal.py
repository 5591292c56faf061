"""Text on its way to a terminal, which would obey the control characters in it."""


def printable(text: str) -> str:
    """`text` as one line, with a space for each control character."""
    return "".join(c if c.isprintable() else " " for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
