#include <algorithm>
#include <random>

#include "data/dataset.h"
#include "data/loader.h"
#include "formats/hdf5.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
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

  std::string refusal_for(const Workspace::NamedTensors& arrays, TargetRule::Kind kind,
                          const Shape& output) const {
    write_hdf5("data.h5", arrays);
    return refusal_of([&] {
      Dataset(open_source(path("data.h5"), {}), {{{"input", {2, 1}}}, TargetRule{kind, output}})
          .check_targets(0, 1);
    });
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

TEST_F(Sources, TheEvidentArraysAreTakenAndOthersAskedFor) {
  using enum TargetRule::Kind;
  const Tensor x = random_tensor({3, 2}, 1);
  const Tensor y{{3}, {0, 1, 2}};
  EXPECT_EQ(
      refusal_for({{"pictures", x}, {"kinds", y}, {"other", random_tensor({7}, 2)}}, classes, {3}),
      "");
  EXPECT_THAT(refusal_for({{"a", x}, {"b", x}, {"y", y}}, classes, {3}),
              AllOf(HasSubstr("'a' (3, 2)"), HasSubstr("--inputs")));
  EXPECT_THAT(refusal_for({{"x", x}}, classes, {3}),
              HasSubstr("no array that could be the targets"));
  EXPECT_THAT(refusal_for({{"x", x}, {"y", {{2}, {0, 1}}}}, classes, {3}),
              HasSubstr("has 3 samples, but 'y' has 2"));
}

TEST_F(Sources, AnUnusableOrUnwrittenArrayIsRefusedAndNotPassedOver) {
  const auto classes = TargetRule::Kind::classes;
  const Tensor fold{{3}, {0, 1, 2}};
  EXPECT_THAT(
      refusal_for(
          {{"x", random_tensor({3, 2}, 1)}, {"y/text", random_tensor({7}, 1)}, {"fold", fold}},
          classes, {3}),
      HasSubstr("is not an array of numbers"));
  Hdf5File file = Hdf5File::create(path("empty.h5"));
  file.create_array("x", {3, 2});
  file.close();
  EXPECT_THAT(refusal_of([&] { values("empty.h5"); }), HasSubstr("nothing was ever written"));
}

TEST_F(Sources, WrongTargetsAreRefused) {
  using enum TargetRule::Kind;
  const auto with = [](float value) {
    return Workspace::NamedTensors{{"x", random_tensor({2, 2}, 1)}, {"y", {{2}, {0, value}}}};
  };
  EXPECT_THAT(refusal_for(with(-1), classes, {3}), HasSubstr("ignore_class: -1"));
  EXPECT_THAT(refusal_for(with(0.5), classes, {3}), HasSubstr("whole numbers"));
  EXPECT_THAT(refusal_for(with(NAN), classes, {3}), HasSubstr("sample 1"));
  EXPECT_THAT(refusal_for(with(2), probabilities, {1}), HasSubstr("needs 0 to 1"));
  EXPECT_THAT(refusal_for(with(1), TargetRule::Kind::values, {3}),
              HasSubstr("the shape of the model's output, (3)"));
}

TEST(Loader, StaysWithinItsDepthAndStopsAtAnError) {
  std::atomic<std::int64_t> released = 0;
  Loader loader(100, 3, [&](std::int64_t batch) {
    EXPECT_LT(batch, released + 3);
    EXPECT_LE(batch, 60);
    if (batch == 60) throw InputError("unreadable", "");
  });
  for (std::int64_t batch = 0; batch < 100; ++batch) {
    while (!loader.settled(batch)) std::this_thread::yield();
    EXPECT_EQ(loader.error(batch) != nullptr, batch >= 60);
    ++released;
    loader.release();
  }
}

}  // namespace
}  // namespace trainer::testing
