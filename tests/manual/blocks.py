"""The code blocks of a Markdown page, and the rules that leave none of them untested."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt

from tools.host import ROOT

RUN = ("sh", "python")
COMPILED = ("c", "cpp", "cmake")
LANGUAGES = (*RUN, *COMPILED, "text")
GPU_MARK = "# Needs a real GPU."

_FILE_NAME = re.compile(r"(?:/\*|//|#) ((?:[\w-]+/)*[\w-]+\.\w+)(?: \*/)?")
_USES_A_GPU = re.compile(r"vulkan|d3d12|gpu|auto", re.IGNORECASE)
# In the last line it does no harm, because that line's status is the block's.
_EARLY_AND = re.compile(r"^(?! *(?:if|while|#) ).* && .*\n.", re.MULTILINE)
_SOURCE_FOLDERS = ("api", "apps", "cmake", "core", "examples", "providers", "tests")
_SOURCE_PATTERNS = ("*.c", "*.cc", "*.h", "*.hpp", "*.cmake", "CMakeLists.txt")


class PageError(Exception):
    """A block breaks a rule, or fails. The message starts with its page and line."""


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    """Of the opening fence, from 1."""
    language: str
    code: str

    @property
    def first_line(self) -> str:
        return self.code.partition("\n")[0]

    @property
    def file(self) -> PurePosixPath | None:
        """The file that the block is the whole of, if its first line names one."""
        named = _FILE_NAME.fullmatch(self.first_line) if self.language in COMPILED else None
        return PurePosixPath(named[1]) if named else None

    @property
    def needs_gpu(self) -> bool:
        return self.first_line == GPU_MARK

    def error(self, message: str) -> PageError:
        return PageError(f"{self.page}:{self.line}: {message}")


def read(page: Path) -> list[Block]:
    """Return the page's blocks in order. Raises PageError if one would escape testing."""
    blocks = []
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        block = Block(page, token.map[0] + 1 if token.map else 0, token.info.strip(), token.content)
        if token.type == "code_block" or (token.type == "html_block" and "<pre" in token.content):
            raise block.error("this code is not fenced; fence it, and name its language")
        if token.type == "fence":
            blocks.append(block)
    for position, block in enumerate(blocks):
        _check(block, blocks[position + 1 :])
    return blocks


def _check(block: Block, later: list[Block]) -> None:
    if block.language not in LANGUAGES:
        raise block.error(f"the language is '{block.language}', not one of {', '.join(LANGUAGES)}")
    if block.needs_gpu and not _USES_A_GPU.search(block.code.removeprefix(GPU_MARK)):
        raise block.error("this is marked as needing a GPU, but chooses none")
    if block.language == "sh" and _EARLY_AND.search(block.code.replace("\\\n", "")):
        raise block.error("bash -e misses a failure before '&&'; give each command its own line")
    if block.file:
        if not _is_built(block.file, later):
            raise block.error(f"no later block builds {block.file}")
    elif block.language in COMPILED and not _is_excerpt(block.code):
        raise block.error("this neither names its file in its first line, nor is in a source file")


def _is_built(file: PurePosixPath, later: list[Block]) -> bool:
    commands = [block.code for block in later if block.language == "sh"]
    if file.name == "CMakeLists.txt":
        return any("cmake" in code for code in commands)
    return bool(commands) and any(file.name in b.code for b in later if b.language != "text")


def _without_indentation(code: str) -> str:
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


@functools.cache
def _sources() -> list[str]:
    return [
        _without_indentation(file.read_text(encoding="utf-8"))
        for folder in _SOURCE_FOLDERS
        for pattern in _SOURCE_PATTERNS
        for file in (ROOT / folder).rglob(pattern)
    ]


def _is_excerpt(code: str) -> bool:
    excerpt = _without_indentation(code)
    return any(excerpt in source for source in _sources())
