#include "formats/manifest.h"

#include <gtest/gtest.h>

#include <thread>

#include "support/workspace.h"

namespace trainer::testing {
namespace {

class Manifests : public ::testing::Test, public Workspace {
 public:
  void commit(Manifest& manifest, const std::string& name, const std::string& contents) const {
    Replacement replacement(path(name));
    File::create(replacement.draft()).write(contents);
    manifest.commit(replacement, path(name), "test");
  }
  bool proves(const std::string& name) const {
    return Manifest(folder()).label_of(path(name)) == "test";
  }
};

TEST_F(Manifests, ProveBothSidesOfAnInterruptedCommit) {
  Manifest manifest(folder());
  commit(manifest, "a file", "old");
  File::append_to(path(Manifest::kName)).write("\n3:cut sho");
  commit(manifest, "a file", "new");
  EXPECT_TRUE(proves("a file"));
  write("a file", "old");
  EXPECT_TRUE(proves("a file"));
  write("a file", "odd");
  EXPECT_FALSE(proves("a file"));
}

TEST_F(Manifests, AreSharedAndStayShort) {
  const auto keep_writing = [&](const std::string& name) {
    for (int round = 0; round < 10; ++round) {
      Manifest manifest(folder());
      commit(manifest, name, std::to_string(round));
    }
  };
  const Names names{"a", "b", "c"};
  {
    std::vector<std::jthread> writers;
    for (const std::string& name : names) writers.emplace_back(keep_writing, name);
  }
  for (const std::string& name : names) EXPECT_TRUE(proves(name)) << name;
  EXPECT_EQ(split(read(Manifest::kName), '\n').size(), 1 + names.size());
}

}  // namespace
}  // namespace trainer::testing
