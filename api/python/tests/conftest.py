import onnxruntime
import pytest

import ferrite


@pytest.fixture(params=[ferrite, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    """A test that takes this must hold for ONNX Runtime too, which shows that it asks the same."""
    return request.param
