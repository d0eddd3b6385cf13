"""Draws each model's ratio to the faster peer, as a bar for each thread count."""

import math
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from bench import report

WIDTH, PARITY, DOUBLING, ROW = 720, 270, 190, 20
TICKS = (0.7, 1, 1.25, 1.5, 2, 3, 4)
WINS, LOSSES = ("#1d4e89", "#7fb2e5"), ("#b3261e", "#f2a09b")


def position(ratio: float) -> float:
    return round(PARITY + DOUBLING * math.log2(ratio), 1)


def draw(sets: Mapping[str, Sequence[report.Result]]) -> str:
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
    svg.set("style", "font: 12px sans-serif; background: white")

    def add(tag: str, text: str = "", **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    counts = sorted({result.threads for results in sets.values() for result in results})
    models = {title: dict.fromkeys(r.model for r in results) for title, results in sets.items()}
    height = ROW * (3 + sum(len(names) + 1 for names in models.values()))
    svg.set("viewBox", f"0 0 {WIDTH} {height}")
    threads = " and then ".join(map(str, counts))
    add("text", f"Times as fast as the faster peer, on {threads} thread(s)", x=PARITY, y=14)
    for tick in TICKS:
        x = position(tick)
        add("path", d=f"M{x} {2 * ROW}V{height}", stroke="#444" if tick == 1 else "#ddd")
        add("text", f"{tick:g}", x=x, y=2 * ROW - 4, text_anchor="middle")

    y, thickness = 2 * ROW, (ROW - 4) / max(len(counts), 1)
    for title, results in sets.items():
        add("text", title, x=4, y=y + 14, font_weight="bold")
        for model in models[title]:
            y += ROW
            add("text", model, x=14, y=y + 14)
            for result in (r for r in results if r.model == model and r.peers):
                ratio, place = report.fastest(result).ratio, counts.index(result.threads)
                left, right = sorted((PARITY, position(ratio)))
                colour = (WINS if ratio >= 1 else LOSSES)[place % 2]
                top, length = y + 2 + place * thickness, round(right - left, 1)
                add("rect", x=left, y=top, width=length, height=thickness, fill=colour)
        y += ROW
    ElementTree.indent(svg, "")
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
