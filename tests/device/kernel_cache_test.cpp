#include "device/kernel_cache.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <thread>

#include "support/workspace.h"

namespace trainer::testing {
namespace {

class KernelCacheTest : public ::testing::Test, public Workspace {
 public:
  std::vector<Path> entries() const {
    return {std::filesystem::directory_iterator(place), std::filesystem::directory_iterator()};
  }

  const Path place = path("cache/kernels");
  const std::string binary{"code\0with zeros", 15};
};

TEST_F(KernelCacheTest, KeepsValuesForTheUserAlone) {
  KernelCache(place).keep("key", binary);
  const KernelCache cache(place);
  EXPECT_EQ(cache.find("key"), binary);
  EXPECT_EQ(cache.find("other"), std::nullopt);
  EXPECT_EQ(cache.notice(), std::nullopt);
  EXPECT_EQ(status(place).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(KernelCacheTest, ADamagedEntryIsMissingUntilItIsKeptAgain) {
  KernelCache cache(place);
  cache.keep("key", binary);
  const std::string name = "cache/kernels" / entries().at(0).filename();
  const std::string whole = read(name);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    write(name, whole.substr(0, i));
    EXPECT_EQ(cache.find("key"), std::nullopt) << "cut at " << i;
    write(name, std::string(whole).replace(i, 1, "#"));
    EXPECT_EQ(cache.find("key"), std::nullopt) << "changed at " << i;
  }
  cache.keep("key", binary);
  EXPECT_EQ(cache.find("key"), binary);
}

TEST_F(KernelCacheTest, AFolderThatOthersControlIsNotRead) {
  KernelCache(place).keep("key", binary);
  permissions(place, std::filesystem::perms::all);
  EXPECT_EQ(KernelCache(place).find("key"), std::nullopt);
  EXPECT_THAT(KernelCache(place).notice().value_or(""), ::testing::HasSubstr("others may write"));

  permissions(place, std::filesystem::perms::owner_all);
  if (chown(place.c_str(), geteuid() + 1, getegid()) != 0) return;  // Only root can.
  EXPECT_EQ(KernelCache(place).find("key"), std::nullopt);
  EXPECT_THAT(KernelCache(place).notice().value_or(""), ::testing::HasSubstr("another user"));
}

TEST_F(KernelCacheTest, DropsWhatWasUsedLeastRecentlyAndNothingOfTheUsers) {
  KernelCache cache(place, 25000);
  const std::string value(10000, 'x');
  cache.keep("used", value);
  cache.keep("unused", value);
  write("cache/kernels/notes.txt", value);
  for (const Path& entry : entries()) {
    last_write_time(entry, last_write_time(entry) - std::chrono::hours(1));
  }
  ASSERT_TRUE(cache.find("used"));
  cache.keep("new", value);
  cache.trim();
  EXPECT_TRUE(cache.find("used") && cache.find("new") && has("cache/kernels/notes.txt"));
  EXPECT_FALSE(cache.find("unused"));
}

TEST_F(KernelCacheTest, WritersThatRaceLeaveAWholeEntry) {
  const auto write_often = [&](char letter) {
    KernelCache cache(place);
    for (int round = 0; round < 20; ++round) {
      cache.keep("key", std::string(50000, letter));
      EXPECT_THAT(cache.find("key"),
                  ::testing::AnyOf(std::string(50000, 'a'), std::string(50000, 'b')));
    }
  };
  std::thread other(write_often, 'a');
  write_often('b');
  other.join();
  EXPECT_EQ(entries().size(), 1U);
}

}  // namespace
}  // namespace trainer::testing
