"""Faults that the random graphs have found, each as a small model."""

from tests.harness import Constant, check, every_target, floats, one_node


@every_target
def test_a_filter_that_meets_a_narrow_picture_only_with_its_last_tap(target):
    """Microsoft's HLSL compiler then dropped the test for the padding above the picture."""
    operands = [floats(2, 9, 4, 1), Constant(floats(9, 1, 3, 3))]
    check(target, one_node("Conv", operands, group=9, dilations=[2, 2], pads=[2, 4, 4, 0]))
