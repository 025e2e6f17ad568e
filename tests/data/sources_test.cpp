#include <algorithm>
#include <random>

#include "data/source.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

class Sources : public RunTest {
 protected:
  static std::string idx(char type, const Shape& shape, const std::string& numbers) {
    std::string bytes{'\0', '\0', type, static_cast<char>(shape.size())};
    for (const std::int64_t size : shape) {
      for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
    }
    return bytes + numbers;
  }

  void write_gzipped(const std::string& name, const std::string& contents) const {
    ASSERT_EQ(run_process({"gzip", "-f", write(name, contents)}, folder()).code, 0);
  }

  std::vector<float> values(const std::string& name, std::size_t array = 0,
                            Purpose purpose = Purpose::training) const {
    const ArrayEntry entry = open_source(path(name), {purpose, path("cache")}).arrays.at(array);
    const std::unique_ptr<Array> opened = entry.open();
    std::vector<float> all(element_count(entry.shape));
    opened->read_floats(0, entry.shape[0], all.data());
    return all;
  }
};

TEST_F(Sources, IdxNumbersAreBigEndianInEveryType) {
  const auto read_as = [&](char type, const std::string& numbers) {
    write("numbers", idx(type, {2}, numbers));
    return values("numbers");
  };
  EXPECT_THAT(read_as(0x08, "\x01\xff"), ElementsAre(1, 255));
  EXPECT_THAT(read_as(0x09, "\x01\xff"), ElementsAre(1, -1));
  EXPECT_THAT(read_as(0x0b, "\x01\x02\xff\xfe"), ElementsAre(258, -2));
  EXPECT_THAT(read_as(0x0c, "\0\1\0\0\xff\xff\xff\xfd"s), ElementsAre(65536, -3));
  EXPECT_THAT(read_as(0x0d, "\x3f\xc0\0\0\xc0\0\0\0"s), ElementsAre(1.5, -2));
  EXPECT_THAT(read_as(0x0e, "\x3f\xf8\0\0\0\0\0\0\xc0\0\0\0\0\0\0\0"s), ElementsAre(1.5, -2));
}

TEST_F(Sources, AFolderGivesItsTrainingOrItsTestFilesWithTheirLabels) {
  write_gzipped("set/train-images-idx3-ubyte", idx(8, {2, 1, 1}, "\1\2"));
  write("set/train-labels-idx1-ubyte", idx(8, {2}, "\3\4"));
  write("set/t10k-images.idx3-ubyte", idx(8, {1, 1, 1}, "\5"));
  write_gzipped("set/t10k-labels.idx1-ubyte", idx(8, {1}, "\6"));
  write("set/._train-images-idx3-ubyte", "left by macOS");
  EXPECT_THAT(values("set"), ElementsAre(1, 2));
  EXPECT_THAT(values("set", 1), ElementsAre(3, 4));
  EXPECT_THAT(values("set", 1, Purpose::testing), ElementsAre(6));
  EXPECT_THAT(values("set/t10k-images.idx3-ubyte", 1), ElementsAre(6));
}

TEST_F(Sources, AGzippedFileIsInflatedOnceAndAgainWhenItChanges) {
  write_gzipped("numbers", idx(8, {2}, "\1\2"));
  EXPECT_THAT(values("numbers.gz"), ElementsAre(1, 2));
  for (const auto& entry : std::filesystem::directory_iterator(path("cache"))) {
    if (entry.path().extension() == ".inflated") write(entry.path(), idx(8, {2}, "\7\7"));
  }
  EXPECT_THAT(values("numbers.gz"), ElementsAre(7, 7));
  write_gzipped("numbers", idx(8, {3}, "\1\2\3"));
  EXPECT_THAT(values("numbers.gz"), ElementsAre(1, 2, 3));
}

TEST_F(Sources, DamagedIdxFilesAreReadOrRefusedByName) {
  std::mt19937 random(1);
  const std::string whole = idx(0x0b, {3, 2, 2}, std::string(24, 'a'));
  write_gzipped("whole", whole);
  int refused = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::string bytes = trial % 2 == 0 ? whole : read("whole.gz");
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (trial % 3 == 0) bytes.resize(random() % bytes.size());
    const std::string name = "damaged" + std::to_string(trial);
    write(name, bytes);
    const std::string refusal = refusal_of([&] { values(name); });
    ASSERT_TRUE(refusal.empty() || refusal.find(name) != std::string::npos) << refusal;
    refused += refusal.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace trainer::testing
