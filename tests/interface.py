"""What programs and plugins are built against. As a program, records what is new."""

import re
import subprocess
import tempfile
from pathlib import Path

from tools.host import ROOT

HEADERS = [*sorted(ROOT.glob("api/ferrite*.h")), ROOT / "api/abi/ferrite_provider.h"]
RECORD = ROOT / "api/tests/interface.txt"


def source(header: Path) -> str:
    return re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)


def functions() -> list[str]:
    """Return each prototype as the compiler spells it, without the names of its parameters."""
    with tempfile.NamedTemporaryFile("r") as listing:
        includes = [f"-include{ROOT / 'api' / name}" for name in ("ferrite.h", HEADERS[-1])]
        command = ["gcc", "-fsyntax-only", "-aux-info", listing.name, *includes, "-xc", "/dev/null"]
        subprocess.run(command, check=True)
        return re.findall(r"extern (.*ferrite_.*);", listing.read())


def exported_names() -> set[str]:
    """Return the functions that ferrite.h marks for export."""
    header = (ROOT / "api" / "ferrite.h").read_text()
    names = set(re.findall(r"^FERRITE_API [^(]*\b(ferrite_\w+)\(", header, re.MULTILINE))
    assert "ferrite_session_run" in names
    return names


def constants() -> list[str]:
    text = "".join(map(source, HEADERS))
    found = re.findall(r"(FERRITE_\w+) = ([^,}\n]+?)\s*[,}\n]", text)
    found += re.findall(r'#define (FERRITE_\w+) (\d+|".*")', text)
    # These count the additions.
    growing = ("FERRITE_PROVIDER_ABI_MINOR", "FERRITE_KERNEL_LANGUAGE_VERSION")
    return [f"{name} = {value}" for name, value in found if name not in growing]


def structs() -> dict[str, list[str]]:
    text = "".join(map(source, HEADERS))
    return {
        struct: [" ".join(field.split()) for field in body.split(";")[:-1]]
        for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL)
    }


def fields() -> list[str]:
    """Return each field with its position and its type, which together fix the layout."""
    return [
        f"{struct}[{position}]: {field}"
        for struct, members in structs().items()
        for position, field in enumerate(members)
    ]


def closed_structs() -> list[str]:
    """Return the number of fields of each struct that has no `struct_size`, and so cannot grow."""
    return [
        f"{struct} has {len(members)} fields"
        for struct, members in structs().items()
        if not members[0].endswith(" struct_size")
    ]


def declared() -> list[str]:
    return [*functions(), *constants(), *fields(), *closed_structs()]


def recorded() -> list[str]:
    return [line for line in RECORD.read_text().splitlines() if not line.startswith("#")]


if __name__ == "__main__":
    known = set(recorded())
    with RECORD.open("a") as record:
        record.writelines(f"{line}\n" for line in declared() if line not in known)
