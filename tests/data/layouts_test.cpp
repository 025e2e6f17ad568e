// Which files patterns and conventions find. tests/cli/proposals_test.cpp follows the refusals.

#include "data/sources/pack/pack.h"
#include "support/layout_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

class Layouts : public LayoutTest {
 public:
  Layouts() {
    options.input_shapes = {{8, 8, 1}};
    options.target_shapes = {{8, 8, 1}};
  }

  void name(const Names& inputs, const Names& targets = {}) {
    options.inputs = inputs;
    options.targets = targets;
  }
  void classify() { options.target_shapes = {{2}}; }
  void predict() {
    options.purpose = Purpose::testing;
    options.target_count = 0;
    options.target_shapes = {};
  }

  Names inputs(const std::string& data = "set", std::size_t i = 0) const {
    const Source source = open(data);
    return files_of(source, source.inputs.empty() ? "x" : source.inputs.at(i), "set");
  }
  Names targets(const std::string& data = "set") const {
    const Source source = open(data);
    return files_of(source, source.targets.at(0), "set");
  }
  std::string refusal(const std::string& data = "set") const {
    return refusal_of([&] { open(data); });
  }
};

TEST_F(Layouts, SeveralMasksAreJoinedAndNumbersAreNotCutInTwo) {
  for (const char* id : {"1", "12"}) photo(fmt::format("set/{}.png", id));
  mask("set/1_a.png", 3);
  mask("set/1_b.png", 5, 1);
  mask("set/12_a.png", 6);
  mask("set/13_a.png", 7);
  name({"{id}.png"}, {"{id}*_*.png"});
  options.skip_bad_samples = true;
  EXPECT_THAT(targets(), ElementsAre("1_a.png", "1_b.png", "12_a.png"));
  std::vector<float> expected(2 * kPixels);
  expected[3] = expected[kPixels + 6] = 255;
  expected[5] = 1;
  EXPECT_EQ(values("set", options.targets[0]), expected);
}

TEST_F(Layouts, AFileThatMatchesTwoPatternsIsOneThing) {
  lay_out("set", {"case_#.png"}, {"case_#_liver.png"});
  name({"{id}.png"}, {"{id}_*.png"});
  EXPECT_THAT(inputs(), ElementsAre("case_1.png", "case_2.png", "case_3.png"));
  photo("set/case_4.png");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("case_4.png has no"), HasSubstr("--skip-bad-samples")));
}

TEST_F(Layouts, StarsAndFoldersServeWhereNoFieldIsWritten) {
  lay_out("set", {"a/#.jpg"}, {"b/#_x.png"});
  name({"a/*.jpg"}, {"b/*_x.png"});
  EXPECT_THAT(targets(), ElementsAre("b/1_x.png", "b/2_x.png", "b/3_x.png"));
  name({"a"}, {"b/{id}_x"});
  EXPECT_THAT(inputs(), ElementsAre("a/1.jpg", "a/2.jpg", "a/3.jpg"));
}

TEST_F(Layouts, PatternsThatMixUpOrMissSamplesAreRefused) {
  lay_out("set", {"ann/#.jpg", "bob/#.jpg"}, {"ann/#_m.png", "bob/#_m.png"});
  name({"*/{id}.jpg"}, {"*/{id}_m.png"});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("are one sample"), HasSubstr("'{folder}/{id}.jpg'")));
  name({"{patient}/{id}.jpg"}, {"{patient}/{id}_m.png"});
  options.split_by = "patient";
  EXPECT_THAT(open("set").groups, ElementsAre(0, 0, 0, 1, 1, 1));
  options.split_by = "site";
  EXPECT_THAT(refusal(), HasSubstr("has no field 'site'"));
  photo("set/bob/4.tif");
  mask("set/bob/4_m.png");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("another extension"), HasSubstr("'{folder}/{id}.*'")));
}

TEST_F(Layouts, ValidationReadsTheCounterpartsOfTheTrainingNames) {
  lay_out("set", {"train_frames/#.png", "val_frames/#.png", "test_frames/#.png"},
          {"train_annot/#.png", "val_annot/#.png"});
  for (const std::string tail : {"", "/{id}.png"}) {
    name({"train_frames" + tail}, {"train_annot" + tail});
    options.purpose = Purpose::training;
    EXPECT_TRUE(open("set").has_validation);
    // The test part has no masks, and must not get those of the same names in training.
    for (const Purpose purpose : {Purpose::validation, Purpose::testing}) {
      options.purpose = purpose;
      EXPECT_EQ(inputs().at(0), "val_frames/1.png");
      EXPECT_EQ(targets().at(0), "val_annot/1.png");
    }
    options.insists_on_inputs = true;
    EXPECT_EQ(targets().at(0), "train_annot/1.png");
    options.inputs = {"val_frames" + tail};
    EXPECT_EQ(targets().at(0), "val_annot/1.png");
    options.insists_on_inputs = false;
  }
  name({"train_frames/{id}.png"}, {"train_annot/{id}.png"});
  predict();
  EXPECT_EQ(inputs().at(0), "test_frames/1.png");
}

TEST_F(Layouts, AWildcardNeverJoinsTheParts) {
  lay_out("set", {"x/train/a/t#.png", "x/val/b/v#.png"}, {"y/train/a/t#.png", "y/val/b/v#.png"});
  name({"x/*/{id}.png"}, {"y/*/{id}.png"});
  EXPECT_THAT(inputs(), ElementsAre("x/train/a/t1.png", "x/train/a/t2.png", "x/train/a/t3.png"));
  options.purpose = Purpose::validation;
  EXPECT_THAT(targets(), ElementsAre("y/val/b/v1.png", "y/val/b/v2.png", "y/val/b/v3.png"));
}

TEST_F(Layouts, ValidationMayLackTheWeights) {
  lay_out("set", {"train/x#.png", "train/w#.png", "val/x#.png"}, {"train/y#.png", "val/y#.png"});
  name({"train/x{id}.png"}, {"train/y{id}.png"});
  options.weights = {"train/w{id}.png"};
  EXPECT_EQ(open("set").weights, options.weights);
  options.purpose = Purpose::validation;
  EXPECT_EQ(inputs().at(0), "val/x1.png");
  EXPECT_THAT(open("set").weights, ElementsAre());
}

TEST_F(Layouts, AModelsPatternsAreUsedOnlyWhereTheyFit) {
  lay_out("set", {"new/#_sat.jpg", "new/#_infrared.jpg", "odd/#_sat.jpg", "odd/photo#x.png"},
          {"new/#_mask.png"});
  photo("set/odd/other.png");
  name({"tiles/{id}_sat.jpg"}, {"tiles/{id}_mask.png"});
  predict();
  EXPECT_THAT(inputs("set/new"), ElementsAre("new/1_sat.jpg", "new/2_sat.jpg", "new/3_sat.jpg"));
  EXPECT_EQ(inputs("set/odd").size(), 7);
  options.insists_on_inputs = true;
  EXPECT_THAT(refusal("set/new"), HasSubstr("no file in"));
}

TEST_F(Layouts, AFieldGivesAClassOrANumber) {
  lay_out("set", {"pug_40_#.jpg", "great_dane_7_#.jpg"});
  classify();
  name({"{class}_{age}_*.jpg"});
  const Source source = open("set");
  EXPECT_THAT(source.find("class")->classes, ElementsAre("great_dane", "pug"));
  EXPECT_THAT(values_of(source, "class"), ElementsAre(0, 0, 0, 1, 1, 1));
  options.targets = {"{age}"};
  options.targets_are_values = true;
  EXPECT_THAT(values("set", "{age}"), ElementsAre(7, 7, 7, 40, 40, 40));
}

TEST_F(Layouts, NnUNetsChannelsAreFoundForEveryPurpose) {
  lay_out("set",
          {"imagesTr/c_00#_0000.png", "imagesTr/c_00#_0001.png", "imagesTs/d_#_0000.png",
           "imagesTs/d_#_0001.png"},
          {"labelsTr/c_00#.png"});
  options.input_shapes = {{8, 8, 2}};
  EXPECT_EQ(inputs("set", 1).at(2), "imagesTr/c_003_0001.png");
  EXPECT_EQ(targets().at(2), "labelsTr/c_003.png");
  std::filesystem::remove(path("set/imagesTr/c_002_0001.png"));
  EXPECT_THAT(refusal(), HasSubstr("c_002_0000.png has no file"));
  predict();
  for (const char* data : {"set", "set/imagesTs"}) {
    EXPECT_THAT(inputs(data, 1), ElementsAre("imagesTs/d_1_0001.png", "imagesTs/d_2_0001.png",
                                             "imagesTs/d_3_0001.png"));
  }
}

TEST_F(Layouts, NumberedFramesAreNoChannels) {
  for (const char* name : {"f_0000.png", "f_0001.png", "f_0002.png"}) {
    photo(fmt::format("set/images/{}", name));
    mask(fmt::format("set/masks/{}", name));
  }
  options.input_shapes = {{8, 8, 3}};
  EXPECT_EQ(inputs().size(), 3);
  predict();
  EXPECT_EQ(inputs("set/images").size(), 3);
}

TEST_F(Layouts, PredictionReadsTheUnlabelledTestImages) {
  lay_out("set", {"imagesTr/#.png", "imagesTs/#.png"}, {"labelsTr/#.png"});
  options.purpose = Purpose::testing;
  EXPECT_EQ(inputs().at(0), "imagesTr/1.png");
  predict();
  EXPECT_EQ(inputs().at(0), "imagesTs/1.png");
}

TEST_F(Layouts, PartsMayHaveLongerNamesButClassesStayClasses) {
  lay_out("set", {"training_set/cat/#.jpg", "training_set/dog/#.jpg", "test_set/cat/#.jpg",
                  "things/train_car/#.jpg", "things/test_tube/#.jpg", "things/valley/#.jpg"});
  classify();
  EXPECT_EQ(inputs().size(), 6);
  options.purpose = Purpose::validation;
  options.classes = {"cat", "dog"};
  EXPECT_THAT(inputs(),
              ElementsAre("test_set/cat/1.jpg", "test_set/cat/2.jpg", "test_set/cat/3.jpg"));
}

TEST_F(Layouts, AClassifierNeverTrainsOnMasks) {
  classify();
  lay_out("set/beside", {"a/a (#).png", "b/b (#).png"}, {"a/a (#)_mask.png", "b/b (#)_mask.png"});
  mask("set/beside/b/b (2)_mask_1.png");
  lay_out("set/below", {"a/images/#.png", "b/images/#.png"}, {"b/masks/#.png"});
  lay_out("set/unnamed", {"a/#_ct.png", "b/#_ct.png"}, {"a/#_lesion.png", "b/#_lesion.png"});
  for (const char* data : {"set/beside", "set/below", "set/unnamed"}) {
    EXPECT_THAT(values(data, "y"), ElementsAre(0, 0, 0, 1, 1, 1)) << data;
  }
  lay_out("set/views", {"a/#_left.png", "a/#_right.png", "b/photos/#.png"}, {"b/sketches/#.png"});
  EXPECT_EQ(inputs("set/views").size(), 12);
  name({"{class}/*.png"});
  EXPECT_EQ(inputs("set/beside").size(), 6);
}

TEST_F(Layouts, OtherFoldersBesideTheMasksDoNoHarm) {
  lay_out("set", {"images/#.png", "overlays/#.png"},
          {"masks/#.png", "instances/#.png", "predicted/#.png"});
  npy("set/features/1.npy", {4});
  EXPECT_EQ(targets().at(0), "masks/1.png");
}

TEST_F(Layouts, ATablesColumnsFillAPattern) {
  lay_out("set", {"scans/ann/00#.png"}, {"outlines/00#_a.png"});
  mask("set/outlines/003_b.png");
  write("set/list.csv", "Who,id\nann,003\nann,001\n");
  name({"scans/{who}/{id}"}, {"outlines/{id}_*.png"});
  EXPECT_THAT(inputs("set/list.csv"), ElementsAre("scans/ann/003.png", "scans/ann/001.png"));
  EXPECT_THAT(targets("set/list.csv"),
              ElementsAre("outlines/003_a.png", "outlines/003_b.png", "outlines/001_a.png"));
  name({"scans/{patient}/{id}.png"}, {"outlines/{id}_a.png"});
  EXPECT_THAT(refusal("set/list.csv"), HasSubstr("no column 'patient'"));
}

TEST_F(Layouts, AListFindsTheFolderOfItsPart) {
  classify();
  lay_out("set", {"train_images/#.png", "test_images/#.png", "piece_1/a#.png", "piece_2/b#.png"});
  write("set/train.csv", "file,label\n2.png,0\n");
  write("set/test.txt", "2.png 0\n1.png 1\n");
  write("set/pieces.csv", "file,label\na1.png,0\nb1.png,1\n");
  EXPECT_THAT(inputs("set/train.csv"), ElementsAre("train_images/2.png"));
  EXPECT_THAT(inputs("set/test.txt"), ElementsAre("test_images/2.png", "test_images/1.png"));
  EXPECT_THAT(inputs("set/pieces.csv"), ElementsAre("piece_1/a1.png", "piece_2/b1.png"));

  write("set/val.csv", "id,label\n2,0\n");
  name({"train_images/{id}.png"});
  options.purpose = Purpose::validation;
  EXPECT_THAT(inputs("set/val.csv"), ElementsAre("train_images/2.png"));
}

TEST_F(Layouts, ATableListsNumpyFiles) {
  classify();
  options.input_shapes = {{2}};
  npy("set/a.npy", {2}, 5);
  npy("set/b.npy", {2}, 8);
  write("set/list.csv", "path,label\nb.npy,cat\na.npy,dog\n");
  EXPECT_THAT(values("set/list.csv", "path"), ElementsAre(8, 9, 5, 6));
}

TEST_F(Layouts, VectorsAndSequencesInFilesKeepTheirShape) {
  classify();
  options.input_shapes = {{3, 2}};
  npy("set/a/1.npy", {3, 2});
  npy("set/b/1.npy", {3, 2}, 10, 1, "True");
  EXPECT_EQ(open("set").find("x")->shape, (Shape{2, 3, 2}));
  EXPECT_THAT(values("set"), ElementsAre(0, 1, 2, 3, 4, 5, 10, 13, 11, 14, 12, 15));
  npy("set/b/2.npy", {4, 2});
  EXPECT_THAT(refusal_for("set"), HasSubstr("2.npy has the shape (4, 2)"));
  write("set/b/2.npy", read("set/b/1.npy").substr(0, 80));
  EXPECT_THAT(refusal_for("set"), HasSubstr("2.npy is cut short"));
}

TEST_F(Layouts, PicturesInNumpyFilesGetTheirChannelsLast) {
  options.input_shapes = {{2, 2, 3}};
  npy("set/images/1.npy", {3, 1, 2});
  npy("set/masks/1.npy", {1, 2});
  const Source source = open("set");
  EXPECT_THAT(values_of(source, "images"), ElementsAre(0, 2, 4, 1, 3, 5));
  Sample mask;
  source.find("masks")->open()->read(0, {}, mask);
  EXPECT_EQ(mask.shape(), (Shape{1, 2, 1}));
  EXPECT_EQ(source.find("masks")->content, Content::masks);
}

TEST_F(Layouts, TheModelTellsShardsFromSamples) {
  for (const char* name : {"set/x_0.npy", "set/x_1.npy", "set/x_2.npy"}) npy(name, {5, 4});
  predict();
  options.input_shapes = {{4}};
  EXPECT_EQ(open("set").find("x")->shape, (Shape{15, 4}));
  options.input_shapes = {{5, 4}};
  EXPECT_EQ(open("set").find("x")->shape, (Shape{3, 5, 4}));
  EXPECT_EQ(open("set/x_1.npy").find("x")->shape, (Shape{1, 5, 4}));
  npy("photo.npy", {3, 6, 9});
  npy("flattened.npy", {5, 16, 3});
  options.input_shapes = {{4, 4, 3}};
  EXPECT_EQ(open("photo.npy").find("x")->shape, (Shape{1}));
  EXPECT_EQ(open("flattened.npy").find("x")->shape, (Shape{5, 16, 3}));
}

TEST_F(Layouts, APackHoldsEachPartOfPatterns) {
  for (const std::string part : {"train", "val"}) {
    npy("set/" + part + "_x/1.npy", {8, 8}, part[0]);
    mask("set/" + part + "_y/1_a.png", 1);
    mask("set/" + part + "_y/1_b.png", part == "val" ? 2 : 3);
  }
  name({"train_x/{id}.npy"}, {"train_y/{id}_*.png"});
  write_pack(path("set"), options, 1, path("pack.h5"));
  for (const Purpose purpose : {Purpose::training, Purpose::validation}) {
    options.purpose = purpose;
    const Source files = open("set"), pack = open("pack.h5");
    EXPECT_EQ(values_of(pack, pack.inputs.at(0)), values_of(files, files.inputs.at(0)));
    EXPECT_EQ(values_of(pack, pack.targets.at(0)), values_of(files, files.targets.at(0)));
  }
}

}  // namespace
}  // namespace trainer::testing
