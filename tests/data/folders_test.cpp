#include <set>

#include "data/loader/pairs.h"
#include "data/sources/file_list.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

class Folders : public SourceTest {
 public:
  Folders() { options.input_shapes = {{1, 1, 1}}; }

  /// An image of one pixel, whatever its name says.
  void put(const std::string& name, int value) const {
    write("set/" + name, "P2 1 1 255 " + std::to_string(value));
  }
};

TEST_F(Folders, ClassesAreSortedAndLitterChangesNothing) {
  put("dog/10.JPG", 4);
  put("dog/9.png", 3);
  put("cat/old/photo", 2);
  put("Zebra/1.jpeg", 1);
  for (const char* litter : {"dog/._9.png", "__MACOSX/dog/1.png", ".ipynb_checkpoints/1.png"}) {
    put(litter, 99);
  }
  for (const char* name : {".DS_Store", "cat/Thumbs.db", "README", "dog/notes.txt"}) {
    write(std::string("set/") + name, "BM is no bitmap");
  }
  const Source source = open("set");
  EXPECT_THAT(values_of(source, "x"), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(values_of(source, "y"), ElementsAre(0, 1, 2, 2));
  EXPECT_THAT(source.find("y")->classes, ElementsAre("Zebra", "cat", "dog"));
  EXPECT_THAT(source.remarks, ElementsAre(HasSubstr("Ignored 2 files")));
}

TEST_F(Folders, ValidationCountsThroughTheModelsClasses) {
  put("train/bus/1.png", 1);
  put("train/train/1.png", 2);
  put("val/train/1.png", 3);
  put("val/tram/1.png", 4);
  const Source training = open("set");
  EXPECT_TRUE(training.has_validation);
  EXPECT_THAT(training.find("y")->classes, ElementsAre("bus", "train"));
  options.purpose = Purpose::validation;
  options.classes = {"bus", "train"};
  EXPECT_THAT(refusal_for("set"), HasSubstr("the class 'tram'"));
  options.classes = {"tram", "bus", "train"};
  EXPECT_THAT(values("set", "y"), ElementsAre(2, 0));
}

TEST_F(Folders, PlainImagesServePredictionButNotTraining) {
  put("a.png", 1);
  put("more/b.png", 2);
  EXPECT_THAT(refusal_for("set"), HasSubstr("have no labels"));
  options.target_count = 0;
  EXPECT_THAT(values("set"), ElementsAre(1, 2));
  EXPECT_THAT(values("set/a.png"), ElementsAre(1));
  write("set/c.webp", "RIFF");
  EXPECT_THAT(refusal_for("set"), HasSubstr("c.webp is not a JPEG"));
}

TEST_F(Folders, MasksPairUpWhetherPaddedOrSuffixed) {
  put("Images/img_2.jpg", 2);
  put("Images/img_10.jpg", 10);
  put("masks/010_mask.png", 110);
  put("masks/002_mask.png", 102);
  put("masks/003_mask.png", 103);
  const Source source = open("set");
  EXPECT_THAT(values_of(source, source.inputs.at(0)), ElementsAre(2, 10));
  EXPECT_THAT(values_of(source, source.targets.at(0)), ElementsAre(102, 110));
  EXPECT_THAT(source.remarks, ElementsAre(HasSubstr("003_mask.png")));

  put("Images/img_5.jpg", 5);
  EXPECT_THAT(refusal_for("set"), AllOf(HasSubstr("img_5.jpg"), HasSubstr("--skip-bad-samples")));
  options.skip_bad_samples = true;
  EXPECT_THAT(values("set", "masks"), ElementsAre(102, 110));
  EXPECT_THAT(open("set").skipped, ElementsAre(HasSubstr("img_5.jpg")));
  put("masks/2.png", 0);
  EXPECT_THAT(refusal_for("set"), HasSubstr("both"));
}

TEST_F(Folders, MasksMayLieBesideTheirImagesAndFoldersMakeGroups) {
  for (const std::string name : {"ann/1", "ann/2", "bob/1"}) {
    put(name + ".tif", name[0] + name[4]);
    put(name + "_mask.tif", name[0] + name[4]);
  }
  options.split_by = "folder";
  const Source source = open("set");
  EXPECT_EQ(values_of(source, "images"), values_of(source, "masks"));
  EXPECT_THAT(source.groups, ElementsAre(0, 0, 1));
}

TEST_F(Folders, ClassesNamedAfterMasksStayClasses) {
  put("mask/1_mask.png", 1);
  put("no_mask/1.png", 2);
  EXPECT_THAT(values("set", "y"), ElementsAre(0, 1));
}

TEST_F(Folders, OtherFoldersAreNamedAndMayHaveParts) {
  for (const std::string folder : {"before", "after", "change"}) {
    put(folder + "/train/1.png", folder[0]);
    put(folder + "/val/1.png", folder[1]);
  }
  options.inputs = {"before", "after"};
  options.targets = {"change"};
  options.purpose = Purpose::validation;
  EXPECT_THAT(values("set", "after"), ElementsAre('f'));
  EXPECT_EQ(open("set").find("change")->content, Content::masks);
  options.targets_are_values = true;
  EXPECT_EQ(open("set").find("change")->content, Content::images);
  options.targets = {"chang"};
  EXPECT_THAT(refusal_for("set"), HasSubstr("Did you mean 'change'?"));
}

TEST_F(Folders, ALinkThatLeadsBackIsRefused) {
  put("cat/1.png", 1);
  std::filesystem::create_directory_symlink("..", path("set/cat/up"));
  EXPECT_THAT(refusal_for("set"), HasSubstr("folders deep"));
}

TEST_F(Folders, ACsvListsImagesWithLabelsOrInPairs) {
  put("photos/a.png", 1);
  put("photos/b.png", 2);
  write("set/labels.csv", "file,breed\nb.png,pug\na.png,collie\n");
  EXPECT_THAT(values("set/labels.csv", "file"), ElementsAre(2, 1));
  EXPECT_THAT(values("set/labels.csv", "breed"), ElementsAre(1, 0));

  options.input_shapes.push_back(options.input_shapes[0]);
  write("set/people.csv", "photos\\a.png,17\nphotos\\b.png,30\n");
  EXPECT_THAT(values("set/people.csv", "1"), ElementsAre(1, 2));
  EXPECT_THAT(open("set/people.csv").find("2")->classes, ElementsAre("17", "30"));
  write("set/pairs.csv", "left,right,same\na.png,b.png,0\nb.png,b.png,1\n");
  const Source pairs = open("set/pairs.csv");
  EXPECT_THAT(pairs.inputs, ElementsAre("left", "right"));
  EXPECT_THAT(values_of(pairs, pairs.targets.at(0)), ElementsAre(0, 1));
}

TEST_F(Folders, NaturalOrderIsAStrictTotalOrder) {
  Names names(60);
  for (std::string& name : names) {
    while (random() % 4 != 0) name += "0019a."[random() % 6];
  }
  std::ranges::sort(names, precedes_naturally);
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (std::size_t j = 0; j < names.size(); ++j) {
      ASSERT_EQ(precedes_naturally(names[i], names[j]), i < j && names[i] != names[j])
          << names[i] << " " << names[j];
    }
  }
}

TEST(Pairs, AreBalancedTruthfulAndNewInEachEpoch) {
  const std::vector<std::int32_t> labels{4, 9, 4, 7, 9, 4, 2, 2};
  const PairDrawer drawer(labels);
  std::set<std::pair<std::int64_t, std::int64_t>> seen;
  int same = 0;
  for (int draw = 0; draw < 2000; ++draw) {
    const PairDrawer::Pair pair = drawer.draw(1, draw / 8, draw % 8);
    ASSERT_NE(pair.first, pair.second);
    ASSERT_EQ(pair.same_class, labels.at(pair.first) == labels.at(pair.second));
    seen.emplace(pair.first, pair.second);
    same += pair.same_class ? 1 : 0;
  }
  EXPECT_EQ(same, 1000);
  EXPECT_EQ(seen.size(), 8 * 7);
  EXPECT_THAT(refusal_of([] { PairDrawer({1, 1}); }), HasSubstr("one class"));
  EXPECT_THAT(refusal_of([] { PairDrawer({1, 2}); }), HasSubstr("no class has two"));
}

}  // namespace
}  // namespace trainer::testing
