"""Fusion, layouts and the arena change no result: seeded random graphs against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrite

# The input is [batch, 4, height, 6]. A graph is valid at each of these sizes.
INPUT_SHAPES = ((2, 4, 5, 6), (3, 4, 9, 6), (1, 4, 7, 6), (2, 4, 1, 6), (4, 4, 4, 6))


class GraphMaker:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes = []
        self.constants = []
        self.shapes = {"x": INPUT_SHAPES}

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weights(self, *shape):
        scale = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 1
        return self.constant((self.rng.normal(size=shape) * scale).astype(np.float32))

    def add(self, op, inputs, shape_of=lambda shape: shape, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        self.shapes[name] = tuple(tuple(shape_of(list(s))) for s in self.shapes[inputs[0]])
        return name

    def fixed(self, x, axis):
        sizes = {shape[axis] for shape in self.shapes[x]}
        return sizes.pop() if len(sizes) == 1 else None

    def axis(self, x):
        return int(self.rng.integers(len(self.shapes[x][0])))

    def unary(self, x):
        return self.add(self.pick(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf"]), [x])

    def binary(self, x):
        def fits(other):
            return len(other[0]) == len(self.shapes[x][0]) and all(
                b in (1, a)
                for mine, theirs in zip(self.shapes[x], other, strict=True)
                for a, b in zip(mine, theirs, strict=True)
            )

        other = self.pick([name for name, shapes in self.shapes.items() if fits(shapes)])
        return self.add(self.pick(["Add", "Mul", "Max"]), [x, other])

    def bias(self, x):
        axis = self.axis(x)
        trailing = [1] * (len(self.shapes[x][0]) - axis - 1)
        return self.add("Add", [x, self.weights(self.fixed(x, axis) or 1, *trailing)])

    def transpose(self, x):
        perm = self.rng.permutation(len(self.shapes[x][0])).tolist()
        return self.add("Transpose", [x], lambda s: [s[k] for k in perm], perm=perm)

    def reshape(self, x):
        rank = len(self.shapes[x][0])
        last = self.fixed(x, -1)
        if last and last % 2 == 0 and rank < 5:
            target = self.constant([*[0] * (rank - 1), 2, last // 2])
            return self.add("Reshape", [x, target], lambda s: [*s[:-1], 2, last // 2])
        if rank < 3:
            return None
        target = self.constant([*[0] * (rank - 2), -1])
        return self.add("Reshape", [x, target], lambda s: [*s[:-2], s[-2] * s[-1]])

    def slice(self, x):
        axis = self.axis(x)
        start, end, step = self.pick([(0, 10**6, 2), (-1, -(10**6), -1), (0, 3, 1)])
        arguments = [self.constant([value]) for value in (start, end, axis, step)]
        return self.add(
            "Slice",
            [x, *arguments],
            lambda s: [*s[:axis], len(range(s[axis])[start:end:step]), *s[axis + 1 :]],
        )

    def concat(self, x):
        axis = self.axis(x)
        other = self.pick([name for name, s in self.shapes.items() if s == self.shapes[x]])
        return self.add(
            "Concat", [x, other], lambda s: [*s[:axis], 2 * s[axis], *s[axis + 1 :]], axis=axis
        )

    def pad(self, x):
        axis = self.axis(x)
        inputs = [x, self.constant([1, 2]), "", self.constant([axis])]
        return self.add("Pad", inputs, lambda s: [*s[:axis], s[axis] + 3, *s[axis + 1 :]])

    def reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        reduced = self.add(
            self.pick(["ReduceMean", "ReduceMax"]),
            [x, self.constant(axes)],
            lambda s: [1 if k in axes else size for k, size in enumerate(s)],
        )
        return self.add("Sub", [x, reduced]) if self.rng.random() < 0.8 else reduced

    def softmax(self, x):
        return self.add("Softmax", [x], axis=self.axis(x))

    def matmul(self, x):
        depth, width = self.fixed(x, -1), self.pick([1, 6, 19])
        if not depth:
            return None
        return self.add("MatMul", [x, self.weights(depth, width)], lambda s: [*s[:-1], width])

    def conv(self, x):
        rank = len(self.shapes[x][0])
        if rank not in (3, 4) or not (channels := self.fixed(x, 1)):
            return None
        size, group = self.pick([(1, 1), (3, 1), (3, channels)])
        width = channels if group > 1 else self.pick([4, 17])
        inputs = [x, self.weights(width, channels // group, *[size] * (rank - 2))]
        pads = [size // 2] * (2 * (rank - 2))
        return self.add("Conv", inputs, lambda s: [s[0], width, *s[2:]], pads=pads, group=group)

    def model(self, length):
        moves = [self.unary, self.binary, self.binary, self.bias, self.transpose, self.reshape]
        moves += [self.slice, self.concat, self.pad, self.reduce, self.softmax]
        moves += [self.matmul, self.matmul, self.conv, self.conv]
        while len(self.nodes) < length:
            self.pick(moves)(self.pick(list(self.shapes)[-2:]))
        names = list(self.shapes)[1:]
        read = {name for node in self.nodes for name in node.input}
        outputs = [name for name in names if name not in read or self.rng.random() < 0.1]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 4, "height", 6])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_matches_at_several_sizes(seed):
    model = GraphMaker(seed).model(length=14).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    oracle = onnxruntime.InferenceSession(model, options)
    session = ferrite.InferenceSession(model, providers=["reference" if seed % 5 == 0 else "cpu"])
    for shape in INPUT_SHAPES:
        x = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
        for got, want in zip(session.run(None, {"x": x}), oracle.run(None, {"x": x}), strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5 * max(1, abs(want).max()))
