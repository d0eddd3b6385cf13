"""Sets up Microsoft's HLSL compiler, so that Direct3D 12 runs on vkd3d."""

from tools import wine
from tools.host import BUNDLED, locked

# vkd3d reports on standard error what it does not implement, the probe for doubles included.
QUIET = {"VKD3D_DEBUG": "none", "VKD3D_SHADER_DEBUG": "none"}


def find_compiler() -> dict[str, str]:
    """Download the compiler if need be, and return the variables that the provider needs."""
    if BUNDLED:
        return {}
    if not wine.COMPILER.exists():
        with locked("Wine prefix"):
            wine.fetch_compiler()
    return QUIET | {"FERRITE_HLSL_COMPILER": str(wine.COMPILER)}
