"""Draws docs/performance.svg from the first table of docs/performance.md."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH, ROW, TOP = 760, 19, 44
# Where a ratio of 1 lies, and the pixels to a doubling.
EVEN, OCTAVE = 390, 76


def read_ratios() -> list[tuple[str, float]]:
    table = next(part for part in (DOCS / "performance.md").read_text().split("\n\n") if part.startswith("|"))
    header, _, *rows = ([cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return sorted(((row[0], float(row[header.index("Ratio")])) for row in rows), key=lambda row: -row[1])


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def main() -> None:
    ratios = read_ratios()
    bottom = TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" font-family="sans-serif" '
        'font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(EVEN, 24, "middle", "PyTorch's time over vulkern's: right of 1, vulkern is faster"),
    ]
    for octave in range(-2, 5):
        x = EVEN + OCTAVE * octave
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#ddd" if octave else "#222"}"/>')
        parts.append(text(x, bottom + 16, "middle", f"{2**octave:g}"))
    for row, (name, ratio) in enumerate(ratios):
        y, end, wins = TOP + ROW * row, EVEN + OCTAVE * math.log2(ratio), ratio >= 1
        parts.append(
            f'<path d="M{EVEN} {y + 7}H{end:.0f}" stroke="{"#2b7bba" if wins else "#d9731a"}" stroke-width="13"/>'
        )
        parts.append(text(140, y + 11, "end", name))
        parts.append(text(end + (5 if wins else -5), y + 11, "start" if wins else "end", f"{ratio:.2f}"))
    (DOCS / "performance.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
