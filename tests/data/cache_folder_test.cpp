#include "data/cache/cache_folder.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/host_memory.h"
#include "data/array_dataset.h"
#include "data/cache/cached_copy.h"
#include "data/cache/memo.h"
#include "data/cache/sample_cache.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

class CacheFolders : public SourceTest {
 public:
  using Perms = std::filesystem::perms;

  StoredBytes copy_of(const std::string& name, const std::function<void(CopyWriter&)>& fill) const {
    return cached_copy({std::make_shared<const DataFile>(path(name)), "x", 4}, options, fill);
  }

  /// One file of each kind.
  void fill_cache() const {
    write("original", "data");
    copy_of("original", [](CopyWriter& copy) { copy.append("copy"); });
    keep_memo({options.cache_folder}, "question", "answer");
    Scratch scratch;
    scratch.sample.make_bytes({2, 2, 1});
    EXPECT_TRUE(SampleCache({options.cache_folder}, "images", 1).keep(0, 1, scratch));
  }

  static int expect_private_below(const Path& top) {
    int count = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(top)) {
      const Perms wanted =
          entry.is_directory() ? Perms::owner_all : Perms::owner_read | Perms::owner_write;
      EXPECT_EQ(entry.status().permissions(), wanted) << entry.path();
      ++count;
    }
    return count;
  }

  Path shared_folder() const {
    std::filesystem::create_directory(path("shared"));
    std::filesystem::permissions(path("shared"), Perms::all);
    return path("shared");
  }

  const std::string own_name = fmt::format("trainer-cache-{}", ::geteuid());
};

TEST_F(CacheFolders, AllIsPrivateWhateverTheUmask) {
  const Path shared = shared_folder();
  const mode_t usual = ::umask(0);
  for (const Path& chosen : {shared, shared / "new" / "deeper"}) {
    options.cache_folder = chosen;
    fill_cache();
    EXPECT_EQ(CacheFolder({chosen}).create_nameless().status().st_mode & 077, 0U);
  }
  ::umask(usual);
  EXPECT_GE(expect_private_below(shared), 9);
  EXPECT_EQ(std::filesystem::status(shared).permissions(), Perms::all)
      << "it is not ours to change";
  EXPECT_EQ(recall_memo({shared}, "question"), "answer");
}

TEST_F(CacheFolders, ALinkInPlaceOfTheFolderIsNotFollowed) {
  options.cache_folder = shared_folder();
  std::filesystem::create_directory(path("elsewhere"));
  std::filesystem::create_directory_symlink(path("elsewhere"), path("shared") / own_name);
  EXPECT_THAT(refusal_of([&] { fill_cache(); }),
              ::testing::AllOf(HasSubstr("is a link"), HasSubstr("--cache-dir")));
  EXPECT_THAT(SampleCache({options.cache_folder}, "images", 1).take_note().value_or(""),
              HasSubstr("is a link"));
  EXPECT_TRUE(std::filesystem::is_empty(path("elsewhere")));

  // The user's own link to a scratch disk is an ordinary way to name it.
  options.cache_folder = path("shared") / own_name;
  fill_cache();
  EXPECT_GE(expect_private_below(path("elsewhere")), 4);
}

TEST_F(CacheFolders, AnotherUsersFolderIsNotTrusted) {
  options.cache_folder = shared_folder();
  fill_cache();
  if (::chown((path("shared") / own_name).c_str(), ::geteuid() + 1, ::getegid()) != 0) {
    GTEST_SKIP() << "only root can give a folder away";
  }
  EXPECT_EQ(recall_memo({options.cache_folder}, "question"), std::nullopt);
  EXPECT_THAT(refusal_of([&] { fill_cache(); }), HasSubstr("another user"));
}

TEST_F(CacheFolders, WhatAKillLeavesIsNeitherUsedNorKept) {
  write("original", "data");
  const pid_t child = ::fork();
  if (child == 0) {
    copy_of("original", [](CopyWriter& copy) {
      copy.append("torn");
      std::raise(SIGKILL);
    });
  }
  ::waitpid(child, nullptr, 0);
  const std::uint64_t torn = CacheFolder({options.cache_folder}).used_bytes();
  std::string found(4, ' ');
  copy_of("original", [](CopyWriter& copy) { copy.append("copy"); }).read(0, found.data(), 4);
  EXPECT_EQ(found, "copy");
  EXPECT_EQ(CacheFolder({options.cache_folder}).used_bytes(), torn);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path("cache")), {}), 2)
      << "and a lock";
}

TEST_F(CacheFolders, ACacheOnTmpfsCountsAsMemory) {
  struct Blank : Array {
    void read(std::int64_t, const ReadHint&, Sample& sample) const override {
      std::ranges::fill(sample.make_bytes({10, 10, 1}), 0);
    }
    std::optional<std::uint64_t> stamp(std::int64_t) const override { return 1; }
  };
  const CacheSettings cache{fmt::format("/dev/shm/trainer-test-{}", ::getpid())};
  if (!CacheFolder::would_be_in_memory(cache)) GTEST_SKIP() << "/dev/shm is not in memory";
  const ArrayEntry entry{"x", {500}, [] { return std::make_unique<Blank>(); }, Content::images};
  const ArrayDataset data({folder(), {entry}},
                          {.inputs = {{"input", {10, 10, 1}}}, .cache = cache});
  EXPECT_EQ(data.memory().cache_to_come, 500U * 100);
  EXPECT_LT(CacheFolder(cache).limit(), free_host_bytes() / 3);
  Scratch scratch;
  for (std::int64_t i = 0; i < data.size(); ++i) data.check(i, scratch);
  EXPECT_EQ(data.memory().cache_to_come, 0U);
  EXPECT_GT(data.memory().cache_held, 500U * 100);
  std::filesystem::remove_all(cache.folder);
}

}  // namespace
}  // namespace trainer::testing
