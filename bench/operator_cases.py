"""One-node models of about a million elements, for the race of operators."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"
SQUARE = (1024, 1024)
IMAGE = (1, 64, 128, 128)
LINE = (1 << 20,)
TOKENS = (8, 128, 1024)


@dataclass(frozen=True)
class Constant:
    array: Any


@dataclass(frozen=True)
class Case:
    op: str
    variant: str
    inputs: Sequence[Any]
    """An array is fed, and None is omitted. Anything else is an initializer."""
    attributes: dict[str, Any]
    outputs: int = 1
    domain: str = ""
    version: int = 21
    """Of ONNX's operator set."""
    slack: float = 0
    """How far integer results may differ, because each runtime rounds in its own way."""
    random: bool = False

    @property
    def name(self) -> str:
        prefix = f"{self.domain}." if self.domain == MICROSOFT else ""
        return f"{prefix}{self.op} {self.variant}".strip()

    def feed(self) -> dict[str, np.ndarray]:
        return {f"x{k}": x for k, x in enumerate(self.inputs) if isinstance(x, np.ndarray)}

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{k}" for k, x in enumerate(self.inputs)]
        results = [f"y{k}" for k in range(self.outputs)]
        feed = self.feed()
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        constants = [
            numpy_helper.from_array(np.asarray(x.array if isinstance(x, Constant) else x), name)
            for name, x in zip(names, self.inputs, strict=True)
            if name and name not in feed
        ]
        node = helper.make_node(self.op, names, results, domain=self.domain, **self.attributes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        versions = {"": self.version, ML: 3, MICROSOFT: 1}
        return helper.make_model(
            helper.make_graph([node], "case", declared, outputs, constants),
            opset_imports=[helper.make_opsetid(name, versions[name]) for name in {"", self.domain}],
            ir_version=10,
        )


def case(op: str, variant: str, *inputs: Any, **attributes: Any) -> Case:
    """Keywords that are not fields of `Case` are the node's attributes."""
    fields = ("outputs", "domain", "version", "slack", "random")
    settings = {name: attributes.pop(name) for name in fields if name in attributes}
    return Case(op, variant, inputs, attributes, **settings)


@functools.cache
def real(
    *shape: int, low: float = -2, high: float = 2, dtype: str = "float32", seed: int = 0
) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


@functools.cache
def whole(
    *shape: int, low: int = 0, high: int = 100, dtype: str = "int64", seed: int = 0
) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def flags(*shape: int, seed: int = 0) -> np.ndarray:
    return whole(*shape, high=2, dtype="bool", seed=seed)


def positive(*shape: int) -> np.ndarray:
    return real(*shape, low=0.1, high=0.9)


def octets(*shape: int, seed: int = 0) -> np.ndarray:
    return whole(*shape, high=256, dtype="uint8", seed=seed)


def numbers(dtype: str, seed: int = 0) -> np.ndarray:
    """A square of numbers that can divide."""
    if dtype.startswith("float"):
        return real(*SQUARE, low=0.5, high=4, dtype=dtype, seed=seed)
    return whole(*SQUARE, low=1, dtype=dtype, seed=seed)


def unary() -> Iterator[Case]:
    x = real(*SQUARE)
    for op in """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
            Identity IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh
            Softplus Softsign Tanh ThresholdedRelu Dropout""".split():  # noqa: SIM905
        yield case(op, "", x)
    for op in ("Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan"):
        yield case(op, "", positive(*SQUARE))
    yield case("Acosh", "", real(*SQUARE, low=1, high=9))
    yield case("Gelu", "tanh", x, approximate="tanh")
    yield case("Swish", "", x, version=24)
    yield case("Clip", "", x, np.float32(0), np.float32(1))
    yield case("Clip", "int64", numbers("int64"), np.int64(9), np.int64(50))
    yield case("Not", "", flags(*SQUARE))
    yield case("BitwiseNot", "uint8", numbers("uint8"))
    for op in ("Abs", "Neg"):
        for dtype in ("int8", "int64", "float64"):
            yield case(op, dtype, numbers(dtype))
    for op in ("Exp", "Log", "Sqrt", "Sigmoid", "Tanh", "Sin"):
        yield case(op, "float64", numbers("float64"))
    others = ("float16", "float64", "int8", "uint8", "int32", "int64", "bool")
    pairs = [pair for other in others for pair in (("float32", other), (other, "float32"))]
    for source, target in (*pairs, ("int64", "int32"), ("int32", "int64"), ("int64", "bool")):
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        x = flags(*SQUARE) if source == "bool" else numbers(source)
        yield case("Cast", f"{source} to {target}", x, to=to)
    yield case("BitCast", "", real(*SQUARE), to=onnx.TensorProto.INT32, version=26)
    yield case("CastLike", "", real(*SQUARE), np.int32(0))


def binary() -> Iterator[Case]:
    x, y = real(*SQUARE), real(*SQUARE, seed=1)
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less"):
        for dtype in ("float32", "float64", "int32", "int64", "uint8"):
            yield case(op, dtype, numbers(dtype), numbers(dtype, 1))
    for op in ("Greater", "GreaterOrEqual", "LessOrEqual", "PRelu"):
        yield case(op, "", x, y)
    yield case("Add", "float16", numbers("float16"), numbers("float16", 1))
    yield case("Add", "row", x, real(1024))
    yield case("Add", "column", x, real(1024, 1))
    yield case("Add", "outer", real(1024), real(1024, 1))
    yield case("Mul", "channels", real(*IMAGE), real(64, 1, 1))
    yield case("Mul", "three columns", real(1 << 18, 3), real(3))
    yield case("Div", "int64 by constant", numbers("int64"), np.int64(7))
    for op in ("Sum", "Mean"):
        yield case(op, "of three", x, y, positive(*SQUARE))
    for exponent in (2, 3, 0.5, 1.7):
        yield case("Pow", str(exponent), positive(*SQUARE), np.float32(exponent))
    yield case("Pow", "tensor", positive(*SQUARE), y)
    yield case("Mod", "float32", numbers("float32"), numbers("float32", 1), fmod=1)
    for dtype in ("int32", "int64", "uint8"):
        yield case("Mod", dtype, numbers(dtype), numbers(dtype, 1))
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            yield case(op, dtype, numbers(dtype), numbers(dtype, 1))
    for dtype in ("uint8", "uint32", "uint64"):
        counts = whole(*SQUARE, high=8, dtype=dtype)
        yield case("BitShift", dtype, numbers(dtype), counts, direction="LEFT")
    for op in ("And", "Or", "Xor"):
        yield case(op, "", flags(*SQUARE), flags(*SQUARE, seed=1))
    for dtype in ("float32", "int64"):
        yield case("Where", dtype, flags(*SQUARE), numbers(dtype), numbers(dtype, 1))


def reductions() -> Iterator[Case]:
    x = real(*SQUARE, low=0.999, high=1.001)
    for kind in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():  # noqa: SIM905
        for variant, axes in (("inner", [1]), ("outer", [0]), ("all", [0, 1])):
            yield case(f"Reduce{kind}", variant, x, axes)
    for op in ("ReduceSum", "ReduceMax", "ReduceMean"):
        yield case(op, "channels", real(*IMAGE), [1])
        yield case(op, "pixels", real(*IMAGE), [2, 3])
        yield case(op, "all but channels", real(16, 64, 32, 32), [0, 2, 3])
        yield case(op, "four columns", real(1 << 18, 4), [1])
        yield case(op, "down four columns", positive(1 << 18, 4), [0])
        for dtype in ("int32", "int64", "float64"):
            yield case(op, f"{dtype} inner", numbers(dtype), [1])
            yield case(op, f"{dtype} outer", numbers(dtype), [0])
    x = real(*SQUARE)
    for variant, data, axis in (
        ("inner", x, 1),
        ("outer", x, 0),
        ("line", real(*LINE), 0),
        ("channels", real(*IMAGE), 1),
        ("ten columns", real(100_000, 10), 1),
    ):
        for op in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
            yield case(op, variant, data, axis=axis)
        yield case("CumSum", variant, np.abs(data), np.int64(axis))
    yield case("CumSum", "int64", numbers("int64"), np.int64(1))
    yield case("CumProd", "", real(*SQUARE, low=0.99, high=1.01), np.int64(1), version=26)
    yield case("Einsum", "sum", x, equation="ij->i")
    yield case("Einsum", "transpose", x, equation="ij->ji")
    yield case("Einsum", "row products", x, real(*SQUARE, seed=1), equation="ij,ij->i")
    yield case("Det", "4x4", real(1 << 16, 4, 4))
    yield case("Det", "32x32", real(1024, 32, 32) / 16 + np.eye(32, dtype=np.float32))
    labels = whole(1024, high=1024)
    yield case("SoftmaxCrossEntropyLoss", "", x, labels)
    yield case("NegativeLogLikelihoodLoss", "", x, labels)


def normalisations() -> Iterator[Case]:
    image, channel = real(*IMAGE), Constant(positive(64))
    tokens, feature = real(*TOKENS), Constant(positive(1024))
    yield case("BatchNormalization", "", image, channel, channel, channel, channel)
    yield case("InstanceNormalization", "", image, channel, channel)
    yield case("GroupNormalization", "", image, channel, channel, num_groups=8)
    yield case("LayerNormalization", "", tokens, feature, feature)
    yield case("LayerNormalization", "64 features", real(1 << 14, 64), channel, channel)
    yield case("RMSNormalization", "", tokens, feature, version=23)
    yield case("SimplifiedLayerNormalization", "", tokens, feature)
    yield case("MeanVarianceNormalization", "", image)
    yield case("LRN", "", image, size=5)
    angles = Constant(real(512, 32))
    positions = whole(2, 512, high=512)
    heads = real(2, 16, 512, 64)
    for interleaved in (0, 1):
        variant = "interleaved" if interleaved else ""
        inputs = (heads, angles, angles, positions)
        yield case("RotaryEmbedding", variant, *inputs, interleaved=interleaved, version=23)
    yield case("RotaryEmbedding", "", heads, positions, angles, angles, domain=MICROSOFT)
    for op in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        yield case(op, "", tokens, real(*TOKENS, seed=1), feature, domain=MICROSOFT)
    for op in ("Gelu", "QuickGelu"):
        yield case(op, "", tokens, domain=MICROSOFT)
    for op in ("BiasGelu", "FastGelu"):
        yield case(op, "", tokens, feature, domain=MICROSOFT)
    words, table = whole(8, 128, high=128, dtype="int32"), Constant(real(128, 1024))
    embedded = (words, None, table, table, None, feature, feature)
    yield case("EmbedLayerNormalization", "", *embedded, domain=MICROSOFT, outputs=2)


def movements() -> Iterator[Case]:
    x, image = real(*SQUARE), real(*IMAGE)
    for dtype in ("float32", "uint8", "float16", "int64"):
        yield case("Transpose", dtype, numbers(dtype))
    yield case("Transpose", "1000x1000", real(1000, 1000))
    yield case("Transpose", "to channels last", image, perm=[0, 2, 3, 1])
    yield case("Transpose", "to channels first", real(1, 128, 128, 64), perm=[0, 3, 1, 2])
    yield case("Transpose", "from RGB", real(1, 600, 600, 3), perm=[0, 3, 1, 2])
    yield case("Transpose", "to RGB", real(1, 3, 600, 600), perm=[0, 2, 3, 1])
    yield case("Transpose", "uint8 from RGB", octets(1, 600, 600, 3), perm=[0, 3, 1, 2])
    yield case("Transpose", "heads", real(8, 128, 16, 64), perm=[0, 2, 1, 3])
    yield case("Transpose", "keys", real(8, 128, 16, 64), perm=[0, 2, 3, 1])
    yield case("Reshape", "", x, [-1, 64])
    yield case("Flatten", "", image)
    yield case("Squeeze", "", image, [0])
    yield case("Unsqueeze", "", x, [0])
    for variant, axis in (("outer", 0), ("inner", 1)):
        yield case("Concat", variant, real(1024, 512), real(1024, 512, seed=1), axis=axis)
        yield case("Split", variant, x, axis=axis, num_outputs=4, outputs=4)
    yield case("Concat", "columns", real(1 << 19, 1), real(1 << 19, 1, seed=1), axis=1)
    yield case("Slice", "window", x, [8, 8], [1000, 1000])
    yield case("Slice", "every other", x, [0], [1024], [1], [2])
    yield case("Slice", "reversed", x, [-1], [-2000], [1], [-1])
    yield case("Slice", "uint8", numbers("uint8"), [8, 8], [1000, 1000])
    yield case("Slice", "int64", numbers("int64"), [8, 8], [1000, 1000])
    yield case("Expand", "rows", real(1, 1024), SQUARE)
    yield case("Expand", "columns", real(1024, 1), SQUARE)
    yield case("Expand", "int64", whole(1, 1024), SQUARE)
    yield case("Tile", "", real(256, 256), [4, 4])
    yield case("Tile", "odd", real(250, 100), [4, 10])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", mode, image, [0, 0, 2, 2, 0, 0, 2, 2], mode=mode)
    yield case("Pad", "uint8", octets(*IMAGE), [0, 0, 2, 2, 0, 0, 2, 2])
    yield case("CenterCropPad", "", x, [1000, 1100])
    for mode in ("DCR", "CRD"):
        yield case("DepthToSpace", mode, image, blocksize=2, mode=mode)
    yield case("SpaceToDepth", "", image, blocksize=2)
    yield case("Trilu", "", x)
    yield case("EyeLike", "", x)
    yield case("ReverseSequence", "", real(128, 8, 1024), whole(8, low=1, high=128))
    yield case("ConstantOfShape", "", np.array(SQUARE))
    yield case("Range", "float32", *(np.array(n, np.float32) for n in (0, 1 << 20, 1)))
    yield case("Range", "int64", *(np.array(n) for n in (0, 1 << 20, 1)))
    yield case(
        "OneHot", "", whole(1024, high=1024), np.int64(1024), Constant(np.array([0, 1], np.float32))
    )
    yield case("Col2Im", "", real(1, 72, 128 * 128), [128, 128], [3, 3], pads=[1] * 4)
    cache = (real(2, 8, 1024, 64), real(2, 8, 1, 64), whole(2))
    yield case("TensorScatter", "", *cache, version=24)


def indexing() -> Iterator[Case]:
    x, y, line = real(*SQUARE), real(*SQUARE, seed=1), real(*LINE)
    order = np.random.default_rng(0).permutation(1024)
    orders = (order + order[:, None]) % 1024  # No row or column repeats a number.
    yield case("Gather", "rows", x, order)
    yield case("Gather", "columns", x, order, axis=1)
    yield case("Gather", "elements", real(4096), whole(*LINE, high=4096))
    yield case("Gather", "int64 rows", numbers("int64"), order)
    yield case("GatherND", "rows", x, order[:, None])
    yield case("GatherND", "elements", x, whole(1 << 19, 2, high=1024))
    for variant, axis in (("outer", 0), ("inner", 1)):
        yield case("GatherElements", variant, x, orders, axis=axis)
        yield case("ScatterElements", variant, x, orders, y, axis=axis)
        yield case("ScatterElements", f"{variant} add", x, orders, y, axis=axis, reduction="add")
        yield case("Compress", variant, x, flags(1024), axis=axis)
    yield case("Scatter", "", x, orders, y, version=10)
    yield case("ScatterND", "rows", x, order[:512, None], real(512, 1024))
    yield case("ScatterND", "rows add", x, order[:512, None], real(512, 1024), reduction="add")
    places = np.stack(np.divmod(np.random.default_rng(0).permutation(1 << 20)[::4], 1024), 1)
    yield case("ScatterND", "elements", x, places, real(1 << 18))
    yield case("Compress", "elements", line, flags(*LINE))
    yield case("NonZero", "half", flags(*SQUARE))
    yield case("NonZero", "sparse", x > 1.96)
    yield case("Unique", "few", whole(*LINE, high=1000), outputs=4)
    for k in (1, 5, 100, 1024):
        yield case("TopK", f"{k} of 1024", x, [k], outputs=2)
    for k in (10, 1000, 100_000):
        yield case("TopK", f"{k} of a million", line, [k], outputs=2)
    yield case("TopK", "50 of 32000", real(32, 32000), [50], outputs=2)
    yield case("TopK", "2 of 8", real(1 << 17, 8), [2], outputs=2)
    yield case("TopK", "5 outer", x, [5], axis=0, outputs=2)
    yield case("TopK", "smallest", x, [1], largest=0, outputs=2)
    corners = real(1, 12_500, 2, low=0, high=600)
    boxes = np.concatenate([corners, corners + real(1, 12_500, 2, low=20, high=200)], 2)
    scores = real(1, 80, 12_500, low=0, high=1)
    for variant, least in (("few pass", 0.99), ("all pass", 0)):
        limits = ([100], np.float32(0.5), np.float32(least))
        yield case("NonMaxSuppression", variant, boxes, scores, *limits)


def images() -> Iterator[Case]:
    image, small = real(*IMAGE), real(1, 64, 64, 64)
    for mode in ("nearest", "linear", "cubic"):
        for variant, x, size in (
            ("twice", small, 128),
            ("up", small, 150),
            ("half", image, 64),
            ("down", image, 100),
        ):
            sizes = [1, 64, size, size]
            yield case("Resize", f"{mode} {variant}", x, None, None, sizes, mode=mode)
        if mode != "nearest":
            inputs = (image, None, None, [1, 64, 50, 50])
            yield case("Resize", f"{mode} antialias", *inputs, mode=mode, antialias=1)
    twice = Constant(np.array([1, 1, 2, 2], np.float32))
    legacy = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    yield case("Resize", "nearest floor", small, None, twice, **legacy)
    yield case("Upsample", "", small, twice, version=9)
    pixels = (octets(1, 300, 300, 3), None, None, [1, 600, 600, 3])
    yield case("Resize", "linear uint8 RGB", *pixels, mode="linear", slack=1)
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield case(op, "2x2", image, kernel_shape=[2, 2], strides=[2, 2])
        yield case(op, "3x3 stride 2", image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield case(op, "3x3", image, kernel_shape=[3, 3], pads=[1] * 4)
        yield case(op, "1-D", real(1, 64, 1 << 14), kernel_shape=[3], strides=[2])
        yield case(op, "3-D", real(1, 32, 32, 32, 32), kernel_shape=[2] * 3, strides=[2] * 3)
        yield case(f"Global{op}", "", image)
        yield case(f"Global{op}", "7x7", real(10, 2048, 7, 7))
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield case("MaxPool", "uint8", octets(*IMAGE), **halve)
    yield case("MaxPool", "indices", image, outputs=2, **halve)
    corners = np.arange(1 << 20).reshape(IMAGE)[:, :, ::2, ::2].copy()
    yield case("MaxUnpool", "", small, corners, **halve)
    grid = real(1, 128, 128, 2, low=-1, high=1)
    for mode in ("nearest", "linear", "cubic"):
        yield case("GridSample", mode, image, grid, mode=mode)
    yield case("AffineGrid", "", real(2, 2, 3), [2, 1, 512, 512])
    starts = real(320, 2, low=0, high=60)
    regions = np.concatenate([starts, starts + real(320, 2, low=8, high=60)], 1)
    cells = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield case("RoiAlign", "", image, regions, np.zeros(320, np.int64), **cells)
    numbered = np.concatenate([np.zeros((320, 1), np.float32), regions], 1)
    # ONNX Runtime divides a region into bins in floats, which is exact only for a power of two.
    yield case("MaxRoiPool", "", image, numbered, pooled_shape=[8, 8])


def signals() -> Iterator[Case]:
    yield case("DFT", "", real(1024, 1024, 1))
    yield case("DFT", "400", real(256, 400, 1))
    yield case("STFT", "", real(1, 1 << 18, 1), np.int64(128), Constant(positive(512)))
    for op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield case(op, "", np.array(1 << 20))
    yield case(
        "MelWeightMatrix", "", *map(np.array, (256, 8192, 16000)), *map(np.float32, (0, 8000))
    )
    for op in ("RandomNormal", "RandomUniform"):
        yield case(op, "", shape=SQUARE, random=True)
        yield case(f"{op}Like", "", real(*SQUARE), random=True)
    yield case("Bernoulli", "", positive(*SQUARE), random=True)
    yield case("Multinomial", "", real(*SQUARE), sample_size=16, random=True)


def quantised() -> Iterator[Case]:
    x, q, image = real(*SQUARE), octets(*SQUARE), octets(*IMAGE)
    unit = (np.float32(0.02), np.uint8(128))
    for domain in ("", MICROSOFT):
        yield case("QuantizeLinear", "", x, *unit, domain=domain, slack=1)
        yield case("DequantizeLinear", "", q, *unit, domain=domain)
    rows = (Constant(positive(1024)), Constant(octets(1024)))
    blocks = (Constant(positive(1024, 32)), Constant(octets(1024, 32)))
    for op, data in (("QuantizeLinear", x), ("DequantizeLinear", q)):
        yield case(op, "rows", data, *rows, axis=0, slack=1)
        yield case(op, "blocks", data, *blocks, axis=1, block_size=32, slack=1)
    yield case("DynamicQuantizeLinear", "", x, outputs=3, slack=1)
    contrib = functools.partial(case, domain=MICROSOFT, slack=1)
    other = octets(*SQUARE, seed=1)
    for op in ("QLinearAdd", "QLinearMul"):
        yield contrib(op, "", q, *unit, other, *unit, *unit)
    for op in ("QLinearLeakyRelu", "QLinearSigmoid"):
        yield contrib(op, "", q, *unit, *unit)
    shares = (np.float32(1 / 256), np.uint8(0))
    yield contrib("QLinearSoftmax", "", q, *unit, *shares, axis=-1, opset=13)
    yield contrib("QLinearGlobalAveragePool", "", image, *unit, *unit)
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield contrib("QLinearAveragePool", "", image, *unit, *unit, **halve)
    yield contrib("QLinearConcat", "", *unit, q, *unit, other, *shares, axis=0)
    yield contrib("QLinearWhere", "", flags(*SQUARE), q, *unit, other, *shares, *unit)


def classical() -> Iterator[Case]:
    ml = functools.partial(case, domain=ML)
    x, weights = real(1 << 15, 32), real(4 * 32).tolist()
    yield ml("ArrayFeatureExtractor", "", x, whole(16, high=32))
    yield ml("Binarizer", "", x)
    yield ml("FeatureVectorizer", "", x, x, inputdimensions=[32, 32])
    yield ml("Imputer", "", x, imputed_value_floats=weights[:32], replaced_value_float=0.0)
    yield ml("Normalizer", "", x, norm="L2")
    yield ml("Scaler", "", x, offset=weights[:32], scale=weights[32:64])
    keys = list(range(0, 100, 3))
    yield ml("LabelEncoder", "", whole(*LINE), keys_int64s=keys, values_int64s=keys[::-1])
    yield ml("OneHotEncoder", "", whole(1 << 15), cats_int64s=keys)
    linear = {"coefficients": weights, "intercepts": weights[:4]}
    yield ml("LinearRegressor", "", x, targets=4, **linear)
    yield ml("LinearClassifier", "", x, classlabels_ints=[0, 1, 2, 3], outputs=2, **linear)
    machine = {"support_vectors": weights, "coefficients": weights[:4], "rho": [0.5]}
    radial = {"kernel_type": "RBF", "kernel_params": [0.01, 0.0, 3.0]}
    yield ml("SVMRegressor", "", x, n_supports=4, **machine, **radial)
    classes = {"classlabels_ints": [0, 1], "vectors_per_class": [2, 2]}
    yield ml("SVMClassifier", "", x, outputs=2, **classes, **machine, **radial)
    yield ml("TreeEnsembleRegressor", "", x, n_targets=1, **forest("target", 1))
    classes = {"classlabels_int64s": [0, 1, 2]}
    yield ml("TreeEnsembleClassifier", "", x, outputs=2, **classes, **forest("class", 3))


def forest(prefix: str, targets: int) -> dict[str, Any]:
    """The attributes of ten full trees of depth six, over 32 features."""
    tree, node = np.divmod(np.arange(10 * 127), 127)
    leaf = node >= 63
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": whole(node.size, high=32),
        "nodes_values": real(node.size),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(leaf, 0, 2 * node + 2),
        f"{prefix}_treeids": tree[leaf],
        f"{prefix}_nodeids": node[leaf],
        f"{prefix}_ids": node[leaf] % targets,
        f"{prefix}_weights": positive(node.size)[leaf],
    }
    return {name: column.tolist() for name, column in columns.items()}


def all_cases() -> Iterator[Case]:
    for family in (
        unary,
        binary,
        reductions,
        normalisations,
        movements,
        indexing,
        images,
        signals,
        quantised,
        classical,
    ):
        yield from family()
