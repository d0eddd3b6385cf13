"""The schemas of the `ai.ferrite` operators, for building models with the `onnx` package.

After `register()`, `onnx.checker` checks their nodes as it does standard ones.
"""

import onnx
from onnx.defs import OpSchema

DOMAIN = "ai.ferrite"
VERSION = 1

_FLOATS = ["float16", "bfloat16", "float", "double"]
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_CLASSES = {
    "Float": _FLOATS,
    "Integer": _INTEGERS,
    "Number": _FLOATS + _INTEGERS,
    "Any": [*_FLOATS, *_INTEGERS, "bool"],
}

# The inputs, outputs and attributes of each operator, as `name:type`. A `?` marks what may be
# omitted. The tensors of one class, such as Float, all have the same type.
SIGNATURES = {
    "ArgReduce": (
        "X:Number",
        "Y:int64",
        "axes?:ints mode?:string keepdims?:int select_last_index?:int",
    ),
    "Atan2": ("A:Float B:Float", "C:Float", ""),
    "AUGRU": (
        "X:Float W:Float R:Float A:Float B?:Float initial_h?:Float",
        "Y?:Float Y_h?:Float",
        "hidden_size:int direction?:string linear_before_reset?:int",
    ),
    "AveragePoolGrad": (
        "dY:Float shape:int64",
        "dX:Float",
        "kernel_shape:ints strides?:ints pads?:ints dilations?:ints count_include_pad?:int",
    ),
    "AxesSoftmax": ("X:Float", "Y:Float", "axes:ints mode?:string"),
    "BatchNormalizationGrad": (
        "dY:Float X:Float scale:Float mean:Float var:Float",
        "dX:Float dScale?:Float dB?:Float",
        "epsilon?:float training_mode?:int",
    ),
    "BitCount": ("X:Integer", "Y:uint8|uint32", "to?:int"),
    "ChannelShuffle": ("X:Any", "Y:Any", "group:int axis?:int"),
    "Eltwise": ("X:Float", "Y:Float", "algorithm:string alpha?:float beta?:float"),
    "EltwiseGrad": (
        "dY:Float X:Float",
        "dX:Float",
        "algorithm:string alpha?:float beta?:float from_output?:int",
    ),
    "FillBand": ("value:Any shape?:int64 X?:Any", "Y:Any", "begin?:int end?:int"),
    "FillSequence": ("shape:int64 start:Number delta:Number", "Y:Number", ""),
    "FloorMod": ("A:Number B:Number", "C:Number", ""),
    "LRNGrad": (
        "dY:Float X:Float",
        "dX:Float",
        "size:int alpha?:float beta?:float bias?:float spatial?:int",
    ),
    "MaxPoolGrad": (
        "dY:Float X:Float",
        "dX:Float",
        "kernel_shape:ints strides?:ints pads?:ints dilations?:ints",
    ),
    "Normalize": (
        "X:Float scale?:Float B?:Float addend?:Float",
        "Y:Float mean?:Float var?:Float",
        "axes:ints epsilon?:float normalize_variance?:int",
    ),
    "NotEqual": ("A:Any B:Any", "C:bool", ""),
    "PhiloxRandom": ("state:uint32 shape:int64", "Y:uint32 next_state?:uint32", ""),
    "ProjectedLSTM": (
        "X:Float W:Float R:Float Wp:Float B?:Float initial_h?:Float initial_c?:Float P?:Float",
        "Y?:Float Y_h?:Float Y_c?:Float",
        "hidden_size:int direction?:string",
    ),
    "ReduceLp": (
        "X:Float",
        "Y:Float",
        "axes?:ints keepdims?:int p?:float epsilon?:float epsilon_mode?:string root?:int",
    ),
    "Resample": (
        "X:Float sizes:int64",
        "Y:Float",
        "mode?:string nearest_mode?:string scales?:floats input_offsets?:floats "
        "output_offsets?:floats",
    ),
    "ResampleGrad": (
        "dY:Float shape:int64",
        "dX:Float",
        "mode?:string nearest_mode?:string scales?:floats input_offsets?:floats "
        "output_offsets?:floats",
    ),
    "ReverseSubsequences": ("X:Any lengths:int64", "Y:Any", "axis:int"),
    "RoiResample": (
        "X:Float rois:Float batch_indices:int64",
        "Y:Float",
        "output_height?:int output_width?:int mode?:string interpolation?:string "
        "spatial_scale_x?:float spatial_scale_y?:float input_offset?:float output_offset?:float"
        " min_samples?:int max_samples?:int align_corners?:int out_of_bounds_value?:float",
    ),
    "RoiResampleGrad": (
        "dY:Float X:Float rois:Float batch_indices:int64",
        "dX:Float dRois?:Float",
        "output_height?:int output_width?:int mode?:string interpolation?:string "
        "spatial_scale_x?:float spatial_scale_y?:float input_offset?:float output_offset?:float"
        " min_samples?:int max_samples?:int align_corners?:int out_of_bounds_value?:float",
    ),
    "SliceGrad": (
        "dY:Number shape:int64 starts:int64 ends:int64 axes?:int64 steps?:int64",
        "dX:Number",
        "",
    ),
    "SpaceToDepthCRD": ("X:Any", "Y:Any", "blocksize:int"),
    "SpatialLRN": ("X:Float", "Y:Float", "size:int alpha?:float beta?:float bias?:float"),
    "SquaredDifference": ("A:Number B:Number", "C:Number", ""),
    "SymmetricPad": ("X:Any pads:int64", "Y:Any", ""),
}


def _entries(text: str) -> list[tuple[str, str, bool]]:
    """Return the name and the type of each entry, and whether it is required."""
    pairs = (word.split(":") for word in text.split())
    return [(name.rstrip("?"), kind, not name.endswith("?")) for name, kind in pairs]


def _parameters(text: str) -> list[OpSchema.FormalParameter]:
    options = OpSchema.FormalParameterOption
    return [
        OpSchema.FormalParameter(
            name, f"T_{kind}", param_option=options.Single if required else options.Optional
        )
        for name, kind, required in _entries(text)
    ]


def schema(op: str) -> OpSchema:
    inputs, outputs, attributes = SIGNATURES[op]
    kinds = sorted({kind for _, kind, _ in _entries(f"{inputs} {outputs}")})
    return OpSchema(
        op,
        DOMAIN,
        VERSION,
        inputs=_parameters(inputs),
        outputs=_parameters(outputs),
        type_constraints=[
            (f"T_{kind}", [f"tensor({name})" for name in _CLASSES.get(kind, kind.split("|"))], "")
            for kind in kinds
        ],
        attributes=[
            OpSchema.Attribute(name, getattr(OpSchema.AttrType, kind.upper()), required=required)
            for name, kind, required in _entries(attributes)
        ],
    )


def register() -> None:
    """Add the schemas to the `onnx` package of this process. Calling it again does nothing."""
    for op in SIGNATURES:
        if not onnx.defs.has(op, DOMAIN):
            onnx.defs.register_schema(schema(op))
