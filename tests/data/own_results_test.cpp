// What trainer has written into a data folder is no data, unless the job names it.

#include "checkpoint/destination.h"
#include "formats/images/png_writer.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

class OwnResultsInData : public SourceTest {
 public:
  static std::string picture(std::uint8_t grey) {
    return encode_rgb_png(std::vector<std::uint8_t>(12, grey), 2, 2);
  }

  /// As a command whose --out is, or lies in, `folder`.
  void write_result(const std::string& folder, const std::string& name, const std::string& contents,
                    Destination::Kind kind = Destination::Kind::predictions) const {
    Destination destination(path(folder), {kind, InputFiles({})});
    std::filesystem::create_directories((path(folder) / name).parent_path());
    destination.write(path(folder) / name,
                      [&](const Path& draft) { File::create(draft).write(contents); });
  }

  std::int64_t samples_in(const std::string& name) const { return open(name).arrays[0].shape[0]; }
};

TEST_F(OwnResultsInData, PredictedPicturesAreNeitherAClassNorMoreInputs) {
  for (const std::string name : {"cat/1.png", "dog/1.png"}) {
    write("pets/" + name, picture(1));
    write_result("pets/denoised", name, picture(2));
  }
  for (const char* spelling : {"pets", "pets/", "pets/cat/.."}) {
    EXPECT_EQ(open(spelling).find("y")->classes, (Names{"cat", "dog"}));
  }
  EXPECT_THAT(join(open("pets").remarks), HasSubstr("Left out 'denoised'"));
  options.target_count = 0;
  EXPECT_EQ(samples_in("pets"), 2);
  EXPECT_EQ(samples_in("pets/denoised"), 2);
  EXPECT_EQ(samples_in("pets/denoised/cat"), 1);

  write("pets/denoised/dog/1.png", picture(3));
  EXPECT_EQ(samples_in("pets"), 3) << "a picture that the user has changed is theirs";
  EXPECT_EQ(samples_in("pets/denoised"), 2);
}

TEST_F(OwnResultsInData, PredictedMasksAreLabelsOnlyByName) {
  options.input_shapes = {{2, 2, 3}};
  for (const std::string name : {"1.png", "2.png"}) {
    write("scans/images/" + name, picture(9));
    write_result("scans/masks", name, picture(1));
  }
  EXPECT_THAT(refusal_of([&] { open("scans"); }), HasSubstr("--targets masks"));
  options.targets = {"masks"};
  const Source named = open("scans");
  EXPECT_EQ(values_of(named, named.targets.at(0)), std::vector<float>(8, 1));
}

TEST_F(OwnResultsInData, TablesOfPredictionsAndRunsAreNoMoreRows) {
  options.target_count = 0;
  options.input_shapes = {{2}};
  write("tables/day.csv", "a,b\n1,2\n3,4\n");
  write_result("tables", "p.csv", "sample,prediction\n0,1\n1,2\n");
  write_result("tables", "model.h5", "an export", Destination::Kind::model);
  write_result("tables", "history.csv", "epoch,loss\n1,2\n", Destination::Kind::run);
  write("tables/last.h5", "a checkpoint");
  const Source source = open("tables");
  EXPECT_EQ(values_of(source, source.inputs.at(0)), (std::vector<float>{1, 2, 3, 4}));

  write_result("only", "p.csv", "a,b\n5,6\n");
  EXPECT_EQ(samples_in("only"), 1);
}

TEST_F(OwnResultsInData, ARunsFolderIsNotCountedAmongTheParts) {
  for (const char* name : {"cat", "dog"}) {
    write(std::string("set/train/") + name + "/1.png", picture(1));
  }
  write_result("set/run", "history.csv", "epoch\n1\n", Destination::Kind::run);
  write("set/run/best.h5", "a checkpoint");
  write("set/run/tensorboard/events", "curves");
  EXPECT_EQ(open("set").find("y")->classes, (Names{"cat", "dog"}));
}

}  // namespace
}  // namespace trainer::testing
