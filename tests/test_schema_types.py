"""Every operator of ONNX compiles and runs for every type that its schema allows."""

from zlib import crc32

import pytest

import ferrite
from tests import schema_walk
from tests.harness import run
from tests.onnx_run import TARGETS

FULL_SHARES = {name: 1 if name in ("cpu", "reference") else 8 for name in TARGETS}

# The schema lists strings, though its text says "numeric" and the operator is a sum.
MEANINGLESS = "Col2Im T=tensor(string): node (Col2Im, opset 18): it does not take strings"


def faults(target, choice):
    try:
        return schema_walk.wrong_types(choice, run(target, schema_walk.make_case(choice)))
    except ferrite.FerriteError as error:
        return [str(error)]


@pytest.mark.parametrize(
    ("target", "one_in"),
    [
        ("cpu", 4),
        *(pytest.param(*pair, marks=pytest.mark.full) for pair in FULL_SHARES.items()),
    ],
)
def test_every_operator_takes_every_allowed_type(target, one_in):
    chosen = [each for each in schema_walk.choices() if crc32(str(each).encode()) % one_in == 0]
    found = [f"{choice}: {fault}" for choice in chosen for fault in faults(target, choice)]
    unexpected = [fault for fault in found if fault != MEANINGLESS]
    assert not unexpected, "\n".join(unexpected)


def test_the_walk_leaves_out_no_operator():
    walked = {choice.op for choice in schema_walk.choices()}
    # These leave no type to choose.
    assert schema_walk.schemas().keys() - walked == {
        "NonMaxSuppression",
        "StringNormalizer",
        "ZipMap",
    }
