#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <random>

#include "formats/hdf5/file.h"
#include "support/workspace.h"

namespace trainer::testing {
namespace {

// The library verifies each chunk's checksum as it reads.
TEST(Hdf5, TheLibraryReadsWholeArraysBack) {
  const Workspace workspace;
  std::mt19937 random(1);
  for (const Shape& shape :
       {Shape{1}, Shape{131'073}, Shape{3, 3, 301, 517}, Shape{5, 140'001}, Shape{777, 3, 99}}) {
    for (const std::uint32_t mask : {0U, 0xffffU, ~0U}) {
      std::vector<float> values(element_count(shape)), read(values.size());
      for (float& value : values) {
        value = std::bit_cast<float>(mask == ~0U ? static_cast<std::uint32_t>(random()) : mask);
      }
      Hdf5File file = Hdf5File::create(workspace.path("a.h5"));
      file.create_array("a", shape).write_whole(Hdf5Array::from_memory(values.data()));
      file.close();
      Hdf5File::open(workspace.path("a.h5")).find_array("a").value().read(0, shape[0], read.data());
      EXPECT_EQ(std::memcmp(read.data(), values.data(), read.size() * sizeof(float)), 0)
          << to_string(shape);
    }
  }
}

}  // namespace
}  // namespace trainer::testing
