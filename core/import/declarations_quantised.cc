#include "core/import/declaration.h"

namespace ferrite::importer {
namespace {

constexpr Declaration kDeclarations[] = {
    {"com.microsoft.QLinearAdd",
     "A:int8|uint8 A_scale:float A_zero_point?:int8|uint8 B:int8|uint8 B_scale:float "
     "B_zero_point?:int8|uint8 C_scale:float C_zero_point?:int8|uint8",
     "C", ""},
};

}  // namespace

std::span<const Declaration> QuantisedDeclarations() { return kDeclarations; }

}  // namespace ferrite::importer
