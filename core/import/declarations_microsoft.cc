#include "core/import/declaration.h"

namespace ferrite::importer {
namespace {

constexpr Declaration kDeclarations[] = {
    {"com.microsoft.QuickGelu", "X:Float", "Y", "alpha?:float"},
    {"SimplifiedLayerNormalization", "X:Float scale:Float", "Y inv_std_var?",
     "axis?:int epsilon?:float stash_type?:int"},
};

}  // namespace

std::span<const Declaration> MicrosoftDeclarations() { return kDeclarations; }

}  // namespace ferrite::importer
