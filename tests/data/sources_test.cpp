#include "data/sources/sources.h"

#include <numeric>

#include "formats/gzip.h"
#include "formats/hdf5/file.h"
#include "formats/npy.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;

class Arrays : public SourceTest {
 public:
  static std::string idx(char type, const Shape& shape, const std::string& numbers) {
    std::string bytes{'\0', '\0', type, static_cast<char>(shape.size())};
    for (const std::int64_t size : shape) {
      for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
    }
    return bytes + numbers;
  }

  static std::string npy(const std::string& type, const std::string& shape,
                         const std::string& numbers, const std::string& column_major = "False") {
    const std::string text = "{'descr': '" + type + "', 'fortran_order': " + column_major +
                             ", 'shape': " + shape + "}\n";
    return "\x93NUMPY\1\0"s + static_cast<char>(text.size()) + '\0' + text + numbers;
  }

  static std::vector<float> counting(std::size_t count) {
    std::vector<float> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  std::vector<Path> copies() const {
    std::vector<Path> found;
    for (const auto& entry : std::filesystem::directory_iterator(path("cache"))) {
      if (entry.path().extension() == ".inflated") found.push_back(entry.path());
    }
    return found;
  }
};

TEST_F(Arrays, EveryFormGivesTheSameSamples) {
  unpack_samples();
  for (const char* name :
       {"bytes.npy", "fortran.npy", "big_endian.npy", "half.npy", "stored.npz", "deflated.npz",
        "gzip.h5", "lzf.h5", "samples_first.mat", "samples_last.mat"}) {
    SCOPED_TRACE(name);
    const Source source = open("arrays/"s + name);
    EXPECT_THAT(source.find("x")->shape, ElementsAre(6, 2, 3));
    EXPECT_EQ(values_of(source, "x"), counting(36));
    if (source.find("y") == nullptr) continue;
    EXPECT_EQ(source.find("y")->shape[0], 6);
    EXPECT_EQ(values_of(source, "y"), counting(6));
  }
}

TEST_F(Arrays, HalfFloatsKeepTheirSmallestAndSpecialValues) {
  write("half", npy("<f2", "(4,)", "\1\0\xff\x7b\0\xfc\0\x7e"s));
  EXPECT_THAT(values("half"), ElementsAre(0x1p-24, 65504, -INFINITY, ::testing::IsNan()));
}

TEST_F(Arrays, ALargeColumnMajorArrayIsGatheredAcrossTiles) {
  constexpr int kSamples = 600, kWidth = 1100;
  std::vector<double> stored(kSamples * kWidth);
  for (int i = 0; i < std::ssize(stored); ++i) stored[i % kWidth * kSamples + i / kWidth] = i;
  write("wide", npy("<f8", "(600, 1100)",
                    {reinterpret_cast<const char*>(stored.data()), 8 * stored.size()}, "True"));
  EXPECT_TRUE(values("wide") == counting(stored.size()));
}

TEST_F(Arrays, ChunksAreInflatedOnceIntoTheCacheOrElseReadWhereTheyAre) {
  unpack_samples();
  const auto expect_right = [](const Source& source) {
    Sample sample;
    source.find("x")->open()->read(11, {}, sample);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      ASSERT_EQ(sample.values<std::uint8_t>()[i], 11 + i / 1000 / 50 + 7 * (i % 1000 / 90));
    }
  };
  expect_right(open("arrays/wide.h5"));
  EXPECT_EQ(copies().size(), 1);
  EXPECT_EQ(values_of(open_hdf5(path("arrays/lzf.h5"), options, 0), "x"), counting(36));

  options.cache_bytes = 100;
  const Source uncached = open("arrays/wide.h5");
  expect_right(uncached);
  EXPECT_THAT(uncached.remarks, ElementsAre(HasSubstr("no room")));
  EXPECT_THAT(refusal_for("arrays/deflated.npz"), HasSubstr("--cache-size"));
}

TEST_F(Arrays, OldCopiesMakeRoomForNewOnes) {
  options.cache_bytes = 75;  // Two copies with their headers.
  for (const char* name : {"a", "b", "c"}) {
    write(name, gzipped(idx(8, {2}, "\1\2")));
    EXPECT_THAT(values(name), ElementsAre(1, 2));
  }
  EXPECT_EQ(copies().size(), 2);
}

TEST_F(Arrays, PicklesAreRecognisedAndTheMessageShowsTheWayOut) {
  unpack_samples();
  write("mnist.pkl.gz", gzipped(read("arrays/protocol4.pkl")));
  write_zip(path("tensors.pt"), {{"tensors/data.pkl", read("arrays/protocol4.pkl")}});
  for (const char* name : {"arrays/protocol0.pkl", "arrays/protocol4.pkl", "arrays/objects.npz",
                           "mnist.pkl.gz", "tensors.pt"}) {
    EXPECT_THAT(refusal_for(name),
                AllOf(HasSubstr(name), HasSubstr("never run"), HasSubstr("numpy.")));
  }
}

TEST_F(Arrays, AHeaderThatPromisesTooMuchIsRefused) {
  write("huge", npy("<f8", "(4000000000, 4000000000, 4000000000)", ""));
  EXPECT_THAT(refusal_for("huge"), HasSubstr("cut short"));
  write("long", "\x93NUMPY\2\0\xff\xff\xff\x7f"s);
  EXPECT_THAT(refusal_for("long"), HasSubstr("a header of more than"));
  write_zip(path("short.npz"),
            {{"x.npy", npy("|u1", "(3,)", "ab")}, {"y.npy", npy("|u1", "(1,)", "c")}});
  EXPECT_THAT(refusal_for("short.npz"), HasSubstr("does not have the length"));
}

TEST_F(Arrays, TheFilesOfAFolderAreOneSetInNaturalOrder) {
  std::filesystem::create_directory(path("set"));
  write_hdf5("set/train-10.h5", {{"x", {{1, 1}, {2.5}}}, {"y", {{1}, {7}}}});
  write_zip(path("set/train-9.npz"),
            {{"x.npy", npy("|u1", "(2, 1)", "\1\2")}, {"y.npy", npy("|u1", "(2,)", "\5\6")}});
  write_hdf5("set/val.h5", {{"x", {{1, 1}, {9}}}});
  write("set/._train-9.npz", "left by macOS");
  options.split_by = "file";
  const Source source = open("set");
  EXPECT_THAT(values_of(source, "x"), ElementsAre(1, 2, 2.5));
  EXPECT_THAT(values_of(source, "y"), ElementsAre(5, 6, 7));
  EXPECT_THAT(source.groups, ElementsAre(0, 0, 1));
  EXPECT_TRUE(source.has_validation);

  write_hdf5("set/train-11.h5", {{"x", {{1, 2}, {0, 0}}}, {"y", {{1}, {7}}}});
  EXPECT_THAT(refusal_for("set"), HasSubstr("(1, 2) in " + path("set/train-11.h5").string()));
  options.purpose = Purpose::testing;
  EXPECT_THAT(values("set"), ElementsAre(9));
}

TEST_F(Arrays, NpyFilesAreNamedByTheirStemsAndMustKeepInStep) {
  write("set/images_0.npy", npy("|u1", "(2,)", "\1\2"));
  write("set/images_1.npy", npy("|u1", "(1,)", "\3"));
  EXPECT_THAT(values("set", "images"), ElementsAre(1, 2, 3));
  write("set/labels_0.npy", npy("|u1", "(1,)", "\1"));
  write("set/labels_1.npy", npy("|u1", "(2,)", "\2\3"));
  EXPECT_THAT(refusal_for("set", "images"), HasSubstr("one entry in each array"));
}

TEST_F(Arrays, AnUnwrittenArrayIsRefused) {
  Hdf5File file = Hdf5File::create(path("empty.h5"));
  file.create_array("x", {3, 2});
  file.close();
  EXPECT_THAT(refusal_for("empty.h5"), HasSubstr("nothing was ever written"));
}

TEST_F(Arrays, IdxNumbersAreBigEndianInEveryType) {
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

TEST_F(Arrays, AnIdxFolderGivesItsTrainingOrItsTestFilesWithTheirLabels) {
  write("set/train-images-idx3-ubyte.gz", gzipped(idx(8, {2, 1, 1}, "\1\2")));
  write("set/train-labels-idx1-ubyte", idx(8, {2}, "\3\4"));
  write("set/t10k-images.idx3-ubyte", idx(8, {1, 1, 1}, "\5"));
  write("set/t10k-labels.idx1-ubyte.gz", gzipped(idx(8, {1}, "\6")));
  write("set/._train-images-idx3-ubyte", "left by macOS");
  EXPECT_THAT(values("set"), ElementsAre(1, 2));
  EXPECT_THAT(values("set", "y"), ElementsAre(3, 4));
  EXPECT_THAT(values("set/t10k-images.idx3-ubyte", "y"), ElementsAre(6));
  options.purpose = Purpose::testing;
  EXPECT_THAT(values("set", "y"), ElementsAre(6));
}

TEST_F(Arrays, AGzippedFileIsInflatedOnceAndAgainWhenItChanges) {
  write("numbers.gz", gzipped(idx(8, {2}, "\1\2")));
  EXPECT_THAT(values("numbers.gz"), ElementsAre(1, 2));
  std::string copy = read(copies().at(0));
  write(copies()[0], copy.replace(copy.size() - 2, 2, "\7\7"));
  EXPECT_THAT(values("numbers.gz"), ElementsAre(7, 7));
  write("numbers.gz", gzipped(idx(8, {3}, "\1\2\3")));
  EXPECT_THAT(values("numbers.gz"), ElementsAre(1, 2, 3));
}

TEST_F(Arrays, DamagedFilesAreReadOrRefusedByName) {
  unpack_samples();
  const std::string plain = idx(0x0b, {3, 2, 2}, std::string(24, 'a'));
  int trial = 0, refused = 0;
  for (const std::string& whole : {plain, gzipped(plain), read("arrays/fortran.npy"),
                                   read("arrays/stored.npz"), read("arrays/deflated.npz")}) {
    for (int i = 0; i < 80; ++i) {
      const std::string name = "damaged" + std::to_string(++trial);
      write(name, damaged(whole));
      const std::string refusal = refusal_for(name);
      ASSERT_TRUE(refusal.empty() || refusal.find(name) != std::string::npos) << refusal;
      refused += refusal.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace trainer::testing
