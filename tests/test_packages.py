"""The installed tree, and under `full` each way in which a user gets Ferrite."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests import installed
from tests.installed import run
from tools import host, package
from tools.host import BUILD, CACHE, ROOT

pytestmark = pytest.mark.unsanitized

VERSION = package.version()
MOST_LIBRARY_BYTES = 12_000_000
MODEL = "share/ferrite/examples/demo/digits.onnx"
SEVEN = "It is a 7.\n"
# The folder in share/licenses/ferrite for each row of THIRD_PARTY_NOTICES.md, where it differs.
LICENCE_FOLDERS = {
    "JSON for Modern C++": "json",
    "Protocol Buffers": "protobuf",
    "SPIR-V Headers": "spirv-headers",
}

READ_DIGITS = """
import ferrite, numpy
session = ferrite.InferenceSession("digits.onnx")
print(*session.run(None, {"pictures": numpy.load("pictures.npy")})[0].argmax(axis=1))
"""


def binaries(tree):
    files = [*(tree / "bin").iterdir(), *(tree / "lib").glob("*.so*")]
    return [file for file in files if not file.is_symlink()]


def dynamic_section(file, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", file))


def assert_names_no_path_of_this_machine(tree):
    run_paths = {path for file in binaries(tree) for path in dynamic_section(file, "R(?:UN)?PATH")}
    assert run_paths == {"$ORIGIN:$ORIGIN/../lib"}
    settings = [*tree.glob("lib/cmake/ferrite/*"), tree / "lib/pkgconfig/ferrite.pc"]
    for file in settings:
        for folder in (ROOT, CACHE, tree.parent, "/usr/include"):
            assert str(folder) not in file.read_text(), file


def assert_libraries_are_small(tree):
    files = [file for file in (tree / "lib").iterdir() if file.is_file() and not file.is_symlink()]
    sizes = {file.name: file.stat().st_size for file in files}
    assert {f"libferrite.so.{VERSION}", "ferrite_provider_cpu.so"} <= sizes.keys()
    assert sum(sizes.values()) <= MOST_LIBRARY_BYTES, sizes


def devices(listing):
    return {entry["name"]: entry["devices"] for entry in json.loads(listing)["providers"]}


def test_the_c_example_builds_through_cmake(tmp_path):
    strict = "-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Wextra -Werror"
    installed.build_with_cmake(installed.examples() / "c", tmp_path, strict)
    assert run(tmp_path / "run_model", installed.prefix() / MODEL) == SEVEN


def test_the_c_example_builds_through_pkg_config(tmp_path):
    assert run("pkg-config", "--modversion", "ferrite") == f"{VERSION}\n"
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ferrite"))
    run("cc", installed.examples() / "c/run_model.c", *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out", installed.prefix() / MODEL) == SEVEN


@pytest.mark.parametrize(("wanted", "found"), [(VERSION, True), ("0.0.1", True), ("99", False)])
def test_find_package_takes_this_version_and_earlier_ones(tmp_path, wanted, found):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app NONE)\n"
        f'find_package(ferrite {wanted} QUIET)\nmessage(STATUS "found: ${{ferrite_FOUND}}")'
    )
    assert f"found: {found:d}" in run("cmake", "-G", "Ninja", ".", cwd=tmp_path)


def test_an_application_installs_what_it_needs_from_the_imported_targets(tmp_path):
    source = shutil.copytree(installed.examples() / "c", tmp_path / "source")
    with (source / "CMakeLists.txt").open("a") as file:
        file.write("install(TARGETS run_model)\n")
        file.write("install(IMPORTED_RUNTIME_ARTIFACTS ferrite::ferrite ferrite::provider_cpu)\n")
    settings = ("-DCMAKE_INSTALL_RPATH=$ORIGIN/../lib", "-DCMAKE_INSTALL_LIBDIR=lib")
    installed.build_with_cmake(source, tmp_path / "build", *settings)
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "app")
    assert run(tmp_path / "app/bin/run_model", installed.prefix() / MODEL) == SEVEN


def test_the_library_has_a_versioned_name():
    lib, soname = installed.prefix() / "lib", f"libferrite.so.{VERSION.partition('.')[0]}"
    assert dynamic_section(lib / "libferrite.so", "SONAME") == [soname]
    assert os.readlink(lib / "libferrite.so") == soname
    assert os.readlink(lib / soname) == f"libferrite.so.{VERSION}"


def test_the_tree_names_no_path_of_this_machine():
    assert_names_no_path_of_this_machine(installed.prefix())


def test_the_stripped_libraries_total_at_most_12_mb(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path, "--strip")
    assert_libraries_are_small(tmp_path)


def test_the_binaries_need_only_the_system_libraries_that_the_manual_names():
    newest = {"CXXABI": (1, 3, 13), "GLIBC": (2, 34), "GLIBCXX": (3, 4, 29)}
    system = {"ld-linux-x86-64", "libc", "libgcc_s", "libm", "libstdc++"}
    more = {"onnx-run": {"libferrite"}, "ferrite_provider_d3d12.so": {"libvkd3d", "libvkd3d-utils"}}
    for file in binaries(installed.prefix()):
        needed = {name.partition(".so")[0] for name in dynamic_section(file, "NEEDED")}
        assert needed - system == more.get(file.name, set()), file
        symbols = run("objdump", "--dynamic-syms", file)
        for family, number, symbol in re.findall(r"(CXXABI|GLIBC|GLIBCXX)_([\d.]+)(.*)", symbols):
            assert tuple(map(int, number.split("."))) <= newest[family], (file.name, symbol)


def test_each_library_in_the_notices_comes_with_its_licence():
    licences = installed.prefix() / "share/licenses/ferrite"
    table = (licences / "THIRD_PARTY_NOTICES.md").read_text()
    names = re.findall(r"^\| \[([^]]+)\]", table, re.MULTILINE)
    wanted = {LICENCE_FOLDERS.get(name, name.lower().replace(" ", "-")) for name in names}
    assert wanted == {file.parent.name for file in licences.glob("*/*")}
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()


def elsewhere(script, cwd, **variables):
    """Run a script where the checkout and the cache are empty, and vkd3d cannot be loaded."""
    hide = [f"mount -t tmpfs none {shlex.quote(str(folder))}" for folder in (CACHE, ROOT)]
    hide += [f"mount --bind /dev/null {file}" for file in Path("/usr/lib").glob("*/libvkd3d.so.1")]
    hide.append(f"test ! -e {shlex.quote(str(BUILD))}")
    command = ["unshare", "--map-root-user", "--mount", "bash", "-ec", "\n".join([*hide, script])]
    return run(*command, cwd=cwd, env={"PATH": "/usr/bin:/bin", "HOME": str(cwd), **variables})


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    archive = package.linux_archive(folder)
    assert archive.name == f"ferrite-{VERSION}-linux-x86_64.tar.gz"
    run("tar", "--extract", "--file", archive, cwd=folder)
    return folder / archive.name.removesuffix(".tar.gz")


@pytest.mark.full
def test_the_archive_is_small_and_names_no_path_of_this_machine(unpacked):
    assert_libraries_are_small(unpacked)
    assert_names_no_path_of_this_machine(unpacked)


@pytest.mark.full
def test_the_archive_runs_a_model_without_the_checkout_or_vkd3d(unpacked):
    listing = elsewhere("bin/onnx-run providers --json", unpacked)
    assert devices(listing)["cpu"]
    assert not devices(listing)["d3d12"]
    assert "libvkd3d" in listing
    for provider in ("cpu", "auto"):
        assert "[1,10]" in elsewhere(f"bin/onnx-run {MODEL} -p {provider}", unpacked)


@pytest.mark.full
def test_the_archive_builds_the_examples_without_the_checkout(unpacked, tmp_path):
    script = f"""
        examples="$FERRITE/share/ferrite/examples"
        cmake -G Ninja -S "$examples" -B build -DCMAKE_PREFIX_PATH="$FERRITE" >&2
        cmake --build build -j {host.CORES} >&2
        build/c/run_model "$FERRITE/{MODEL}"
        build/cpp/custom_operator
        export PKG_CONFIG_PATH="$FERRITE/lib/pkgconfig"
        cc "$examples/c/run_model.c" $(pkg-config --cflags --libs ferrite)
        ./a.out "$FERRITE/{MODEL}"
        c++ "$examples/cpp/custom_operator.cc" $(pkg-config --cflags --libs ferrite)
        ./a.out
    """
    words = elsewhere(script, tmp_path, FERRITE=str(unpacked)).split()
    assert words == 2 * f"{SEVEN} 3 -3 96 0 -1".split()


def assert_pip_installs(requirement, folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-cache-dir", requirement)
    for name in ("digits.onnx", "pictures.npy"):
        shutil.copy(ROOT / "examples/demo" / name, folder)

    def activated(command):
        return elsewhere(f"source venv/bin/activate\n{command}", folder)

    assert activated(f"python -c {shlex.quote(READ_DIGITS)}") == "3 1 4 0 5 9 2 6 8 7\n"
    assert devices(activated("onnx-run providers --json")).keys() == {"cpu", "reference", "vulkan"}
    assert "[10,10]" in activated("onnx-run digits.onnx -i pictures=pictures.npy")


@pytest.mark.full
def test_the_wheel_works_in_a_new_environment(tmp_path):
    wheel = package.wheel(tmp_path)
    assert wheel.name == f"ferrite-{VERSION}-py3-none-manylinux_2_34_x86_64.whl"
    with zipfile.ZipFile(wheel) as contents:
        names = contents.namelist()
    assert "ferrite/py.typed" in names
    assert any(name.endswith("licenses/onnx/LICENSE") for name in names)
    assert_pip_installs(wheel, tmp_path)


def commit():
    return run("git", "rev-parse", "HEAD", cwd=ROOT).strip()


@pytest.mark.full
def test_pip_installs_the_last_commit(tmp_path):
    assert_pip_installs(f"git+{ROOT.as_uri()}@{commit()}", tmp_path)


@pytest.mark.full
def test_fetch_content_builds_the_last_commit_and_leaves_the_parent_alone(tmp_path):
    for name in ("tests/fetch_content/CMakeLists.txt", "examples/c/run_model.c"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copy(ROOT / "examples/demo/digits.onnx", tmp_path)
    settings = [f"-DFERRITE_URL={ROOT.as_uri()}", f"-DFERRITE_COMMIT={commit()}"]
    settings.append("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    run("cmake", "-G", "Ninja", "-B", "first", *settings, cwd=tmp_path)
    clone = tmp_path / "first/_deps/ferrite-src"

    before, after = (
        set((tmp_path / "first" / name).read_text().splitlines())
        for name in ("before.txt", "after.txt")
    )
    changed = {line.partition("=")[0].lower() for line in before ^ after}
    system_packages = {"cli11_dir", "flatbuffers_dir", "nlohmann_json_dir"}
    ignored = ("ferrite_", "fetchcontent_", "cmake_have_", "cmake_project_")
    assert {name for name in changed if not name.startswith(ignored)} == system_packages
    commands = json.loads((tmp_path / "first/compile_commands.json").read_text())
    (command,) = (entry["command"] for entry in commands if entry["file"].endswith("run_model.c"))
    flags = [word for word in command.split() if word.startswith("-")]
    assert flags == [f"-I{clone}/api", "-o", "-c"]

    # ccache knows a file by its shortest path from the build folder. With these paths and flags,
    # the objects are those of build/release, and need not be compiled again.
    build = clone / "build/release"
    (build / "_deps/ferrite-build").mkdir(parents=True)
    for name in ("batches", "generated"):
        (build / name).mkdir()
        (build / "_deps/ferrite-build" / name).symlink_to(build / name)
    settings += [f"-DFETCHCONTENT_SOURCE_DIR_FERRITE={clone}", "-DFERRITE_WARNINGS_AS_ERRORS=ON"]
    run("cmake", "-G", "Ninja", "-B", build, *settings, cwd=tmp_path)
    run("cmake", "--build", build, "--target", "app")
    assert elsewhere(f"{shlex.quote(str(build))}/app digits.onnx", tmp_path) == SEVEN


@pytest.mark.full
def test_the_windows_zip_runs_a_model_and_builds_the_c_example(tmp_path):
    archive = package.windows_archive(tmp_path)
    assert archive.name == f"ferrite-{VERSION}-windows-x86_64.zip"
    shutil.unpack_archive(archive, tmp_path)
    tree = tmp_path / archive.stem

    def wine(*command):
        return subprocess.check_output(["wine", *command], cwd=tree, text=True)

    listing = devices(wine("bin/onnx-run.exe", "providers", "--json"))
    assert listing.keys() == {"cpu", "d3d12", "reference", "vulkan"}
    assert "[1,10]" in wine("bin/onnx-run.exe", MODEL)

    short_import_header = b"\x00\x00\xff\xff\x00\x00\x64\x86"  # Microsoft's, for x86-64
    assert short_import_header in (tree / "lib/ferrite.lib").read_bytes()
    source = tree / "share/ferrite/examples/c"
    toolchain = f"--toolchain={ROOT}/cmake/mingw/toolchain.cmake"
    installed.build_with_cmake(source, tmp_path / "build", toolchain, f"-DCMAKE_PREFIX_PATH={tree}")
    shutil.copy(tmp_path / "build/run_model.exe", tree / "bin/by_cmake.exe")
    flags = run("pkg-config", "--cflags", "--libs", tree / "lib/pkgconfig/ferrite.pc").split()
    run("x86_64-w64-mingw32-gcc", source / "run_model.c", *flags, "-o", tree / "bin/by_flags.exe")
    assert wine("bin/by_cmake.exe", MODEL) == wine("bin/by_flags.exe", MODEL) == SEVEN
