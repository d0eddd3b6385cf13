#include <asmjit/x86.h>

#include <string>

#include "gtest/gtest.h"
#include "providers/cpu/native/microkernel.h"

namespace ferrite::cpu {
namespace {

// Checks the listing from the first multiply-add to the last, in both calling conventions.
template <typename Spec>
void ExpectNoStackUse(const Spec& spec, Status (*emit)(const Spec&, asmjit::CodeHolder&)) {
  SCOPED_TRACE(spec.Key());
  for (const auto platform : {asmjit::Platform::kLinux, asmjit::Platform::kWindows}) {
    asmjit::Environment environment(asmjit::Arch::kX64);
    environment.setPlatform(platform);
    asmjit::StringLogger logger;
    asmjit::CodeHolder code;
    code.init(environment);
    code.setLogger(&logger);
    ASSERT_EQ(emit(spec, code), OkStatus());
    const std::string listing = logger.data();
    const size_t first = listing.find("vfmadd");
    ASSERT_NE(first, std::string::npos);
    const std::string loops = listing.substr(first, listing.rfind("vfmadd") - first);
    for (const char* word : {"rsp", "[rbp", "push", "pop"}) {
      EXPECT_EQ(loops.find(word), std::string::npos) << word;
    }
  }
}

TEST(Microkernel, ProductsKeepTheirLoopsInRegisters) {
  for (const int lanes : {8, 16}) {
    const int vectors = lanes / 4;
    for (const bool listed : {false, true}) {
      ExpectNoStackUse(GemmSpec{lanes, kTileRows, vectors, 1, listed, lanes * vectors}, EmitGemm);
      ExpectNoStackUse(GemmSpec{lanes, 1, vectors, 6, listed, lanes * vectors}, EmitGemm);
      ExpectNoStackUse(GemmSpec{lanes, 3, vectors, 2, listed, lanes * vectors}, EmitGemm);
    }
  }
}

TEST(Microkernel, NarrowWeightsAssembleAtBothWidths) {
  for (const int lanes : {8, 16}) {
    const int vectors = lanes / 4;
    ExpectNoStackUse(
        GemmSpec{lanes, kTileRows, vectors, 1, false, lanes * vectors / 2, Arithmetic::kHalves},
        EmitGemm);
    ExpectNoStackUse(NibbleSpec{lanes, kTileRows, 64, false, true}, EmitNibbles);
    for (const bool vnni : {false, true}) {
      ExpectNoStackUse(NibbleSpec{lanes, kTileRows, 64, true, true, vnni}, EmitNibbles);
    }
    const int width = lanes * vectors;
    for (const GemmSpec& spec :
         {GemmSpec{lanes, kGradedTileRows, vectors, 1, true, width, Arithmetic::kGradedBytes},
          GemmSpec{lanes, kTileRows, vectors, 1, true, width, Arithmetic::kByteDots},
          GemmSpec{lanes, 3, vectors, 2, false, width, Arithmetic::kByteDots}}) {
      asmjit::CodeHolder code;
      code.init(asmjit::Environment::host());
      EXPECT_EQ(EmitGemm(spec, code), OkStatus()) << spec.Key();
    }
  }
}

TEST(Microkernel, DepthwiseKeepsItsLoopsInRegisters) {
  for (const int width : {3, 7, 31}) {
    for (const bool clipped : {false, true}) {
      ExpectNoStackUse(
          DepthwiseSpec{8, 100, MaxDepthwisePixels(8), width, 2, 1, 3 * width, clipped},
          EmitDepthwise);
    }
  }
}

}  // namespace
}  // namespace ferrite::cpu
