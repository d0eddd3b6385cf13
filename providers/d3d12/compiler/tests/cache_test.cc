#include "providers/d3d12/compiler/cache.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "core/base/path.h"

namespace ferrite::hlsl {
namespace {

namespace fs = std::filesystem;

struct CountingCompiler final : Compiler {
  std::string Identity() const override { return version; }
  StatusOr<std::string> Compile(std::string_view source, bool optimise) override {
    ++calls;
    return absl::StrCat(version, optimise ? " fast " : " plain ", source);
  }

  std::string version = "47";
  int calls = 0;
};

class Cache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder_); }

  std::string Compile(std::string_view source, bool optimise = true) {
    return ShaderCache(compiler_, PathToUtf8(folder_)).Compile(source, optimise).value();
  }

  const fs::path folder_ = PathFromUtf8(absl::StrCat(
      testing::TempDir(), "ombré ", testing::UnitTest::GetInstance()->current_test_info()->name()));
  CountingCompiler compiler_;
};

TEST_F(Cache, IsKeyedBySourceCompilerAndOptimisation) {
  for (int round = 0; round < 2; ++round) {
    compiler_.version = "47";
    EXPECT_EQ(Compile("a"), "47 fast a");
    EXPECT_EQ(Compile("b"), "47 fast b");
    EXPECT_EQ(Compile("a", false), "47 plain a");
    compiler_.version = "48";
    EXPECT_EQ(Compile("a"), "48 fast a");
    EXPECT_EQ(compiler_.calls, 4);
  }
}

TEST_F(Cache, ReplacesAFileThatIsCutShortOrLengthened) {
  Compile("a");
  const fs::path file = fs::directory_iterator(folder_)->path();
  const size_t size = fs::file_size(file);
  for (const size_t damaged : {size_t{0}, size / 2, size - 1, size + 1}) {
    compiler_.calls = 0;
    fs::resize_file(file, damaged);
    EXPECT_EQ(Compile("a"), "47 fast a");
    EXPECT_EQ(Compile("a"), "47 fast a");
    EXPECT_EQ(compiler_.calls, 1);
  }
}

TEST_F(Cache, StillCompilesWhenItsFolderCannotBeMade) {
  std::ofstream(folder_) << "a file";
  EXPECT_EQ(Compile("a"), "47 fast a");
  EXPECT_EQ(fs::file_size(folder_), 6U);
}

}  // namespace
}  // namespace ferrite::hlsl
