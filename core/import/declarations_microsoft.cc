#include "core/import/declaration.h"

namespace ferrite::importer {
namespace {

constexpr Declaration kMicrosoftDeclarations[] = {
    {"SimplifiedLayerNormalization", "X:Float scale:Float", "Y inv_std_var?",
     "axis?:int epsilon?:float stash_type?:int"},
    {"com.microsoft.Attention",
     "input:Float weights:Float bias?:Float mask_index?:int32 past?:Float attention_bias?:Float "
     "past_sequence_length?:int32",
     "output present?",
     "num_heads:int do_rotary?:int mask_filter_value?:float past_present_share_buffer?:int "
     "qkv_hidden_sizes?:ints rotary_embedding_dim?:int scale?:float unidirectional?:int"},
    {"com.microsoft.BiasAdd", "X:Float bias:Float skip:Float", "Y", ""},
    {"com.microsoft.BiasGelu", "A:Float B:Float", "C", ""},
    {"com.microsoft.BiasSplitGelu", "X:Float bias:Float", "Y", ""},
    {"com.microsoft.EmbedLayerNormalization",
     "input_ids:int32 segment_ids?:int32 word_embedding:Float position_embedding:Float "
     "segment_embedding?:Float gamma:Float beta:Float mask?:int32 position_ids?:int32",
     "output mask_index? embedding_sum?", "epsilon?:float mask_index_type?:int"},
    {"com.microsoft.FastGelu", "X:Float bias?:Float", "Y", ""},
    {"com.microsoft.FusedConv", "X:Float W:Float B?:Float Z?:Float", "Y",
     "activation?:string activation_params?:floats auto_pad?:string dilations?:ints group?:int "
     "kernel_shape?:ints pads?:ints strides?:ints"},
    {"com.microsoft.FusedGemm", "A:Number B:Number C?:Number", "Y",
     "activation?:string activation_alpha?:float activation_beta?:float activation_gamma?:float "
     "alpha?:float beta?:float transA?:int transB?:int"},
    {"com.microsoft.FusedMatMul", "A:Float B:Float", "Y",
     "alpha?:float transA?:int transB?:int transBatchA?:int transBatchB?:int"},
    {"com.microsoft.Gelu", "X:Float", "Y", ""},
    {"com.microsoft.GroupNorm", "X:Float gamma:Float beta:Float", "Y",
     "activation:int groups:int channels_last?:int epsilon?:float"},
    {"com.microsoft.GroupQueryAttention",
     "query:Float key?:Float value?:Float past_key? past_value? seqlens_k:int32 "
     "total_sequence_length:int32 cos_cache?:Float sin_cache?:Float position_ids?:int64 "
     "attention_bias?:Float head_sink?:Float k_scale?:Float v_scale?:Float q_norm_weight?:Float "
     "k_norm_weight?:Float query_seqlens?:int32",
     "output present_key? present_value? output_qk?",
     "num_heads:int kv_num_heads:int causal?:int do_rotary?:int k_norm_epsilon?:float "
     "k_quant_type?:string kv_cache_bit_width?:int local_window_size?:int q_norm_epsilon?:float "
     "qk_norm_epsilon?:float qk_output?:int rotary_interleaved?:int scale?:float "
     "sliding_window_cache?:int smooth_softmax?:int softcap?:float v_quant_type?:string"},
    {"com.microsoft.MultiHeadAttention",
     "query:Float key?:Float value?:Float bias?:Float key_padding_mask?:int32 "
     "attention_bias?:Float past_key?:Float past_value?:Float past_sequence_length?:int32 "
     "cache_indirection?:int32",
     "output present_key? present_value? qk?",
     "num_heads:int mask_filter_value?:float scale?:float unidirectional?:int"},
    {"com.microsoft.QuickGelu", "X:Float", "Y", "alpha?:float"},
    {"com.microsoft.RotaryEmbedding",
     "input:Float position_ids:int64 cos_cache:Float sin_cache:Float", "output",
     "interleaved?:int is_packed_batching?:int num_heads?:int rotary_embedding_dim?:int "
     "scale?:float"},
    {"com.microsoft.SkipGroupNorm", "X:Float gamma:Float beta:Float skip:Float bias?:Float", "Y S?",
     "activation:int groups:int channels_last?:int epsilon?:float"},
    {"com.microsoft.SkipLayerNormalization",
     "input:Float skip:Float gamma:Float beta?:Float bias?:Float",
     "output mean? inv_std_var? input_skip_bias_sum?", "epsilon?:float"},
    {"com.microsoft.SkipSimplifiedLayerNormalization",
     "input:Float skip:Float gamma:Float bias?:Float",
     "output mean? inv_std_var? input_skip_bias_sum?", "epsilon?:float"},
};

}  // namespace

std::span<const Declaration> MicrosoftDeclarations() { return kMicrosoftDeclarations; }

}  // namespace ferrite::importer
