#include "core/import/declaration.h"

namespace ferrite::importer {
namespace {

constexpr Declaration kFerriteDeclarations[] = {
    {"ai.ferrite.ArgReduce", "X:Number", "Y:int64",
     "axes?:ints mode?:string keepdims?:int select_last_index?:int"},
    {"ai.ferrite.Atan2", "A:Float B:Float", "C:Float", ""},
    {"ai.ferrite.AUGRU", "X:Float W:Float R:Float A:Float B?:Float initial_h?:Float",
     "Y?:Float Y_h?:Float", "hidden_size:int direction?:string linear_before_reset?:int"},
    {"ai.ferrite.AveragePoolGrad", "dY:Float shape:int64", "dX:Float",
     "kernel_shape:ints strides?:ints pads?:ints dilations?:ints count_include_pad?:int"},
    {"ai.ferrite.AxesSoftmax", "X:Float", "Y:Float", "axes:ints mode?:string"},
    {"ai.ferrite.BatchNormalizationGrad", "dY:Float X:Float scale:Float mean:Float var:Float",
     "dX:Float dScale?:Float dB?:Float", "epsilon?:float training_mode?:int"},
    {"ai.ferrite.BitCount", "X:Integer", "Y:uint8|uint32", "to?:int"},
    {"ai.ferrite.ChannelShuffle", "X:Any", "Y:Any", "group:int axis?:int"},
    {"ai.ferrite.Eltwise", "X:Float", "Y:Float", "algorithm:string alpha?:float beta?:float"},
    {"ai.ferrite.EltwiseGrad", "dY:Float X:Float", "dX:Float",
     "algorithm:string alpha?:float beta?:float from_output?:int"},
    {"ai.ferrite.FillBand", "value:Any shape?:int64 X?:Any", "Y:Any", "begin?:int end?:int"},
    {"ai.ferrite.FillSequence", "shape:int64 start:Number delta:Number", "Y:Number", ""},
    {"ai.ferrite.FloorMod", "A:Number B:Number", "C:Number", ""},
    {"ai.ferrite.LRNGrad", "dY:Float X:Float", "dX:Float",
     "size:int alpha?:float beta?:float bias?:float spatial?:int"},
    {"ai.ferrite.MaxPoolGrad", "dY:Float X:Float", "dX:Float",
     "kernel_shape:ints strides?:ints pads?:ints dilations?:ints"},
    {"ai.ferrite.Normalize", "X:Float scale?:Float B?:Float addend?:Float",
     "Y:Float mean?:Float var?:Float", "axes:ints epsilon?:float normalize_variance?:int"},
    {"ai.ferrite.NotEqual", "A:Any B:Any", "C:bool", ""},
    {"ai.ferrite.PhiloxRandom", "state:uint32 shape:int64", "Y:uint32 next_state?:uint32", ""},
    {"ai.ferrite.ProjectedLSTM",
     "X:Float W:Float R:Float Wp:Float B?:Float initial_h?:Float initial_c?:Float P?:Float",
     "Y?:Float Y_h?:Float Y_c?:Float", "hidden_size:int direction?:string"},
    {"ai.ferrite.ReduceLp", "X:Float", "Y:Float",
     "axes?:ints keepdims?:int p?:float epsilon?:float epsilon_mode?:string root?:int"},
    {"ai.ferrite.Resample", "X:Float sizes:int64", "Y:Float",
     "mode?:string nearest_mode?:string scales?:floats input_offsets?:floats "
     "output_offsets?:floats"},
    {"ai.ferrite.ResampleGrad", "dY:Float shape:int64", "dX:Float",
     "mode?:string nearest_mode?:string scales?:floats input_offsets?:floats "
     "output_offsets?:floats"},
    {"ai.ferrite.ReverseSubsequences", "X:Any lengths:int64", "Y:Any", "axis:int"},
    {"ai.ferrite.RoiResample", "X:Float rois:Float batch_indices:int64", "Y:Float",
     "output_height?:int output_width?:int mode?:string interpolation?:string "
     "spatial_scale_x?:float spatial_scale_y?:float input_offset?:float output_offset?:float "
     "min_samples?:int max_samples?:int align_corners?:int out_of_bounds_value?:float"},
    {"ai.ferrite.RoiResampleGrad", "dY:Float X:Float rois:Float batch_indices:int64",
     "dX:Float dRois?:Float",
     "output_height?:int output_width?:int mode?:string interpolation?:string "
     "spatial_scale_x?:float spatial_scale_y?:float input_offset?:float output_offset?:float "
     "min_samples?:int max_samples?:int align_corners?:int out_of_bounds_value?:float"},
    {"ai.ferrite.SliceGrad",
     "dY:Number shape:int64 starts:int64 ends:int64 axes?:int64 steps?:int64", "dX:Number", ""},
    {"ai.ferrite.SpaceToDepthCRD", "X:Any", "Y:Any", "blocksize:int"},
    {"ai.ferrite.SpatialLRN", "X:Float", "Y:Float",
     "size:int alpha?:float beta?:float bias?:float"},
    {"ai.ferrite.SquaredDifference", "A:Number B:Number", "C:Number", ""},
    {"ai.ferrite.SymmetricPad", "X:Any pads:int64", "Y:Any", ""},
};

}  // namespace

std::span<const Declaration> FerriteDeclarations() { return kFerriteDeclarations; }

}  // namespace ferrite::importer
