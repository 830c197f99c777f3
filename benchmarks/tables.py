"""Markdown tables, printed as they are measured."""


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))
