#include "core/base/mapped_file.h"

#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "gmock/gmock.h"

namespace ferrite {
namespace {

using ::testing::HasSubstr;

StatusOr<MappedFile> MapText(const std::string& text) {
  const std::string path = absl::StrCat(testing::TempDir(), "mapped é ", getpid());
  std::ofstream(path) << text;
  StatusOr<MappedFile> file = MappedFile::Open(path);
  std::remove(path.c_str());
  return file;
}

TEST(MappedFile, GivesTheBytesOfTheFile) {
  const MappedFile file = MapText("ab").value();
  EXPECT_THAT(std::vector(file.bytes().begin(), file.bytes().end()),
              testing::ElementsAre(std::byte{'a'}, std::byte{'b'}));
}

TEST(MappedFile, AnEmptyFileHasNoBytes) { EXPECT_TRUE(MapText("").value().bytes().empty()); }

TEST(MappedFile, AFailureNamesThePathAndTheCause) {
  const Status missing = MappedFile::Open("no/such.onnx").status();
  EXPECT_TRUE(absl::IsNotFound(missing));
  EXPECT_EQ(missing.message(), "cannot read 'no/such.onnx': No such file or directory");
  EXPECT_THAT(MappedFile::Open(".").status().ToString(), HasSubstr("it is a folder"));
}

}  // namespace
}  // namespace ferrite
