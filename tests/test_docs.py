"""Runs every command and snippet in README.md and docs/.

To run one page and see what it prints:  ./x exec pytest tests/test_docs.py -m "" -s -k plans.md

Every block is fenced with a language. A page's blocks run in order, in a scratch folder that has
copies of examples/ and providers/example/, and what tests/manual/fixtures.py gives that page.
$FERRITE is the installed package, which PATH, pkg-config, CMake and Python all find.

sh             Runs under `bash -e`. The folder and exported variables carry over to later blocks.
               `./x exec CMD` runs CMD, and other commands of ./x are passed over.
python         Runs in the page's one namespace.
c, cpp, cmake  With a first line such as `/* app.c */`, `// app.cc` or `# CMakeLists.txt`, it is
               written to that file for a later block to build. Otherwise it must be consecutive
               lines of one of the project's source files, but for their indentation.
text           Is output, a diagram or a listing.

A block whose first line is `# Needs a real GPU.` runs only where there is one.
"""

import os
from unittest import mock

import pytest

from tests.manual import blocks, fixtures, reader
from tools import vulkan
from tools.host import ROOT

pytestmark = pytest.mark.unsanitized

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def follow(page, tmp_path, given=None):
    listed = blocks.read(page)
    if any(block.language in blocks.RUN for block in listed):
        folder = tmp_path / "page"
        folder.mkdir()
        with mock.patch.dict(os.environ):
            if given:
                given(folder)
            reader.follow(listed, folder)


@pytest.mark.parametrize(
    "page", [pytest.param(p, marks=[pytest.mark.full] * (p in fixtures.FULL)) for p in PAGES]
)
def test_a_page_works(page, tmp_path):
    follow(ROOT / page, tmp_path, fixtures.GIVEN.get(page))


@pytest.mark.parametrize("page", sorted(fixtures.FULL))
def test_a_slow_page_keeps_the_rules(page):
    assert blocks.read(ROOT / page)


def test_every_fixture_is_for_a_page():
    assert fixtures.GIVEN.keys() <= set(PAGES)


def fence(language, *lines):
    return "\n".join([f"```{language}", *lines, "```\n"])


@pytest.fixture
def planted(tmp_path, monkeypatch):
    def follow_text(text):
        (tmp_path / "planted.md").write_text(f"# Planted\n\n{text}")
        follow(tmp_path / "planted.md", tmp_path)

    monkeypatch.setattr(vulkan, "has_gpu", lambda: False)
    return follow_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("    onnx-run providers\n", ":3: this code is not fenced"),
        ("- A list.\n\n      onnx-run providers\n", ":5: this code is not fenced"),
        ("<pre>onnx-run providers</pre>\n", "not fenced"),
        (fence("", "onnx-run providers"), "the language is ''"),
        (fence("bash", "onnx-run providers"), "the language is 'bash'"),
        (fence("sh", "onnx-run absent.onnx", "true"), r"(?s):3: this block failed.*absent\.onnx"),
        ("> ```sh\n> false\n> ```\n", "this block failed"),
        (fence("sh", "false && true", "true"), "misses a failure before '&&'"),
        (fence("sh", "true", "false && true"), "this block failed"),
        (fence("sh", "./x exec false"), "this block failed"),
        (fence("sh", "./x tset"), "./x has no command tset"),
        (fence("python", "a = 1") + fence("python", "a.b"), r"(?s):6: .*line 7.*AttributeError"),
        (fence("python", "raise SystemExit"), "this block failed"),
        (fence("c", "ferrite_session_fly(session);"), "nor is in a source file"),
        (fence("c", "/* app.c */", "int main(void) {}") + fence("sh", "true"), "builds app.c"),
        (fence("c", "/* app.c */", "int main(") + fence("sh", "cc app.c"), "(?s)failed.*error"),
        (fence("sh", blocks.GPU_MARK, "false"), "chooses none"),
        (fence("sh", blocks.GPU_MARK, "onnx-run -p 'vulkan"), "unexpected EOF"),
        (fence("python", blocks.GPU_MARK, "run('vulkan'"), "SyntaxError"),
    ],
    ids=range(19),
)
def test_a_planted_fault_is_found(planted, text, message):
    with pytest.raises(blocks.PageError, match=message):
        planted(text)


def test_blocks_build_on_each_other(planted, tmp_path):
    planted(
        fence("sh", "./x demo", "mkdir work", "cd work", "export WORD=rust")
        + fence("c", "/* app.c */", "#include <stdio.h>", 'int main(void) { puts("iron"); }')
        + fence("sh", "cc app.c", "../x exec ./a.out > said")
        + fence("python", "import os, ferrite", "said = open('said').read() + os.environ['WORD']")
        + fence("sh", blocks.GPU_MARK, "rm said # vulkan")
        + fence("python", "with open('said', 'r+') as file: file.write(said)")
    )
    assert (tmp_path / "page" / "work" / "said").read_text() == "iron\nrust"
