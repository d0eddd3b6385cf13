"""The two generated pages about operators.

As a program, rewrites them:  ./x exec python -m tests.operator_docs
"""

import collections
import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

import ferrite
from tests import node_cases
from tests.compatibility import memory, rows
from tests.compatibility.extension_calls import CALLS

ROOT = Path(__file__).parents[1]
COMMAND = "./x exec python -m tests.operator_docs"
GENERATED = f"<!-- Generated. Rewrite with: {COMMAND} -->"
ONNX_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")
LIBRARIES = {"directml": "DirectML", "onednn": "oneDNN", "mkldnn": "MKL-DNN"}


def table(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *body)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def known_operators() -> dict[tuple[str, str], list[int]]:
    """Return the versions of each operator that ONNX defines or that the import declares."""
    versions = collections.defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain in ONNX_DOMAINS:
            versions[schema.domain, schema.name].append(schema.since_version)
    for file in (ROOT / "core" / "import").glob("declarations_*.cc"):
        for name in re.findall(r'\{\s*"([\w.]+)",', file.read_text()):
            domain, _, op = name.rpartition(".")
            versions.setdefault((domain, op), [1])
    return {key: sorted(versions[key]) for key in sorted(versions)}


def is_supported(domain: str, op: str, version: int) -> bool:
    """Ask the library, which names unsupported operators before it looks at their inputs."""
    graph = onnx.helper.make_graph([onnx.helper.make_node(op, [], [], domain=domain)], "g", [], [])
    imports = [onnx.helper.make_opsetid(*pair) for pair in {"": 21, domain: version}.items()]
    try:
        ferrite.InferenceSession(
            onnx.helper.make_model(graph, opset_imports=imports).SerializeToString()
        )
    except ferrite.FerriteError as error:
        return "unsupported operator" not in str(error)
    return True


@functools.cache
def node_cases_by_operator() -> dict[tuple[str, str], set[str]]:
    """A case that is spelled out in other operators counts for none."""
    cases = collections.defaultdict(set)
    for name, folder in node_cases.folders().items():
        if "_expanded" not in name:
            for node in onnx.load(folder / "model.onnx").graph.node:
                cases[node.domain, node.op_type].add(name)
    return dict(cases)


@functools.cache
def sources_of_tests() -> dict[str, str]:
    files = [*(ROOT / "tests").glob("test_*.py"), *(ROOT / "tests" / "compatibility").glob("*.py")]
    return {file.relative_to(ROOT).as_posix(): file.read_text() for file in sorted(files)}


def own_tests(domain: str, op: str) -> list[str]:
    """Return the test files that make a node of the operator."""
    if domain == "ai.ferrite":
        uses = any(use.op == op for use in CALLS.values())
        return ["tests/test_extension_operators.py"] * uses
    named = re.compile(rf'"(?:[a-z.]+\.)?{op}["<]|= (?:[a-z.]+\.)?{op} ?[(<]')
    return [
        path for path, text in sources_of_tests().items() if named.search(text) and domain in text
    ]


def operators_page() -> str:
    providers = sorted(set(node_cases.PROVIDERS) - {"example"})  # The template is not shipped.
    failures = [node_cases.known_failures(provider).keys() for provider in providers]
    with_cases, without, missing = (
        collections.defaultdict[str, list[list[str]]](list) for _ in range(3)
    )
    for (domain, op), versions in known_operators().items():
        opsets = ", ".join(map(str, versions))
        if not is_supported(domain, op, versions[-1]):
            missing[domain].append([op])
        elif cases := node_cases_by_operator().get((domain, op)):
            with_cases[domain].append(
                [op, opsets, str(len(cases)), *(str(len(cases - f)) for f in failures)]
            )
        else:
            links = (f"[{Path(path).name}](../{path})" for path in own_tests(domain, op))
            without[domain].append([op, opsets, ", ".join(links) or "None"])

    total = len(node_cases.folders())
    parts = [
        "# Operators",
        GENERATED,
        "Each operator is defined once, so every provider has all of those below. The\n"
        "`ai.ferrite` ones are [defined here](extension-operators.md), and another page maps\n"
        "[DirectML's and oneDNN's names](directml-onednn.md) to them. Every listed version is\n"
        "read, except the first of `Tile`.",
        f"The counts are of ONNX's node cases, of which there are {total:,} apart from those\n"
        "that are [excused](../tests/data/excused.txt). An operator that has none is listed\n"
        "with the test files that use it.",
        table(
            ["Provider", "Node cases passed"],
            [[p, f"{total - len(f):,}"] for p, f in zip(providers, failures)],
        ),
    ]
    for domain in sorted({*with_cases, *without, *missing}):
        parts.append(f"## {domain or 'ai.onnx'}")
        if with_cases[domain]:
            parts.append(table(["Operator", "Versions", "Cases", *providers], with_cases[domain]))
        if without[domain]:
            parts.append(table(["Operator", "Versions", "Tests"], without[domain]))
        if missing[domain]:
            parts.append(f"Not supported: {', '.join(op for (op,) in missing[domain])}.")
    return "\n\n".join(parts) + "\n"


def form_of(row: rows.Row) -> str:
    if row.is_operator:
        return f"`{row.reached_as}`"
    if row.reached_as in memory.CHECKS:
        return "[Layouts](layouts.md)"
    return "[`conv_algorithm`](winograd.md)"


def mapping_page() -> str:
    parts = [
        "# DirectML and oneDNN names",
        GENERATED,
        "How to say each operator of DirectML, oneDNN and MKL-DNN in a Ferrite model. A name\n"
        "without a domain is standard ONNX; the `ai.ferrite` operators are [defined\n"
        "here](extension-operators.md). The source is\n"
        "[operators.tsv](../tests/compatibility/operators.tsv), which also names the numerical\n"
        "cases that each row must pass on every provider.",
        "- `compose:` marks a variant that a model writes as several nodes. So are a fused\n"
        "  activation, a scale and bias on an input, and a type that the ONNX operator lacks\n"
        "  (a `Cast`).\n"
        "- Corner cases of a standard operator, such as NaN and overflow, are ONNX's. The rows\n"
        "  were matched by their documents, not by running those libraries. *Unconfirmed*\n"
        "  marks a point that the documents do not settle.\n"
        "- There is a backward pass only where a row names one.",
    ]
    for source, title in LIBRARIES.items():
        body = [
            [
                f"`{row.name}`",
                form_of(row),
                row.note.replace("*", r"\*"),
            ]
            for row in rows.read()
            if row.source == source
        ]
        parts += [f"## {title}", table(["Name", "In Ferrite", "Note"], body)]
    return "\n\n".join(parts) + "\n"


PAGES = {"operators.md": operators_page, "directml-onednn.md": mapping_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (ROOT / "docs" / page).write_text(write())
