"""The manual names only what the headers have."""

import re

from tools.host import ROOT

C_HEADERS = "".join(header.read_text() for header in ROOT.glob("api/ferrite*.h"))
CPP_HEADER = (ROOT / "api/ferrite.hpp").read_text()


def quoted(pattern, *pages):
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    found = set(re.findall(f"`{pattern}", text))
    assert len(found) > 20
    return found


def test_each_c_name_is_declared():
    names = quoted(r"(ferrite_\w+)`", "c-api.md", "from-onnx-runtime.md", "layouts.md")
    assert {name for name in names if not re.search(rf"\b{name}\b", C_HEADERS)} == set()


def test_each_cpp_member_is_declared():
    for owner, member in quoted(r"([A-Z]\w+)::(\w+)", "from-onnx-runtime.md"):
        body = re.search(rf"(?ms)^(class|struct) {owner} .*?^}};", CPP_HEADER)[0]
        assert re.search(rf" {member}(\(| = )", body), f"{owner} has no {member}"
