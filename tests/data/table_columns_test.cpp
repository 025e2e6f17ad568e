#include <fmt/format.h>

#include "data/sources/pack/pack.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

class TableColumns : public SourceTest {
 public:
  Source table(const std::string& text) const {
    write("t.csv", text);
    return open("t.csv");
  }
  std::vector<float> inputs(const std::string& text, std::size_t i = 0) const {
    const Source source = table(text);
    return values_of(source, source.inputs.at(i));
  }
  std::vector<float> targets(const std::string& text) const {
    const Source source = table(text);
    return values_of(source, source.targets.at(0));
  }
  std::string refusal(const std::string& text) const {
    return refusal_of([&] { table(text); });
  }
  static std::string repeated(std::string text, const std::function<std::string(int)>& row) {
    for (int i = 0; i < 24; ++i) text += "\n" + row(i);
    return text;
  }
};

TEST_F(TableColumns, SpacesSeparateAndCommentsMayNameTheColumns) {
  options.inputs = {"a", "b"};
  for (const char* text :
       {"a b y\n1 2 3\n4 5 6\n", "  A    B  Y \r\n  1    2  3 \r\n  4    5  6\r\n",
        "# made by hand, today\n# a b y\n1.0e+00 2.0e+00 3\n4 5 6\n# end\n",
        "#a, b, y\n1 2 3\n# paused\n4 5 6\n1 nan 1\n", "# a,b,y\n1,2,3\n4,5,6\n"}) {
    SCOPED_TRACE(text);
    EXPECT_THAT(inputs(text), ElementsAre(1, 2, 4, 5));
    EXPECT_THAT(targets(text), ElementsAre(3, 6));
  }
  options.inputs.clear();
  options.targets = {"2"};
  EXPECT_THAT(inputs("# two words\n100 200\n300 400\n"), ElementsAre(100, 300));
  EXPECT_THAT(table("a.png dog\nb.png cat\n").arrays[1].classes, ElementsAre("cat", "dog"));
}

TEST_F(TableColumns, ASingleColumnMayHoldSpaces) {
  options.target_count = 0;
  EXPECT_THAT(inputs("sales\n1 234\n2 345\n"), ElementsAre(1234, 2345));
  EXPECT_THAT(table("net sales\n1\n2\n").arrays[0].columns, ElementsAre("net sales"));
  EXPECT_EQ(table("photo 1 a.png\nphoto 2 a.png\n").arrays[0].open()->file(1).filename(),
            "photo 2 a.png");
}

TEST_F(TableColumns, ANameMatchesInAnyCaseWhereThatIsUnique) {
  options.inputs = {"rooms"};
  EXPECT_THAT(inputs("ROOMS,y\n3,1\n"), ElementsAre(3));
  EXPECT_THAT(inputs("ROOMS,rooms,y\n3,4,1\n"), ElementsAre(4));
  EXPECT_THAT(refusal("ROOMS,Rooms,y\n3,4,1\n"), HasSubstr("'ROOMS' or 'Rooms'"));
}

TEST_F(TableColumns, TextBecomesNumbersOrOneHotAndOtherDataIsNumberedAlike) {
  const std::string text = "a,colour,y\n5,red,0\n6,blue,0\n7,,0\n8,green,0\n";
  options.inputs = {"colour", "a"};
  EXPECT_THAT(inputs(text), ElementsAre(2, 5, 0, 6, 1, 8));
  options.table.one_hot = {"colour"};
  options.input_shapes = {{3}, {1}};
  EXPECT_THAT(inputs(text), ElementsAre(0, 0, 1, 1, 0, 0, 0, 1, 0));
  EXPECT_THAT(inputs(text, 1), ElementsAre(5, 6, 8));

  options.categories = table(text).arrays[0].categories;
  options.table = {};
  options.purpose = Purpose::testing;
  EXPECT_THAT(inputs("Colour,a,y\nred,1,0\n"), ElementsAre(0, 0, 1));
  const std::string unseen = "colour,a,y\nred,1,0\npink,1,0\n";
  EXPECT_THAT(refusal(unseen), HasSubstr("'pink' in line 3"));
  options.skip_bad_samples = true;
  EXPECT_EQ(table(unseen).skipped.size(), 1);
  options.target_count = 0;
  EXPECT_THAT(table(unseen).incomplete, ElementsAre(1));
  // Without the model's list, nothing says which number a category has.
  options.categories.clear();
  EXPECT_THAT(refusal(text), HasSubstr("not a number"));
}

TEST_F(TableColumns, NumbersThatWereMistypedNeverBecomeCategories) {
  options.inputs = {"a"};
  for (const char* text :
       {"a,y\n1,0\n2,0\n3o,0\n", "a,y\n12 kg,0\n7 kg,0\n", "a,y\n$5,0\n$6.50,0\n",
        "a,y\n-,0\n-,0\n-,0\n4,0\n5,0\n", "a,y\n2024-01-01,0\n2024-01-02,0\n"}) {
    SCOPED_TRACE(text);
    options.table.categories.clear();
    EXPECT_THAT(refusal(text), HasSubstr("--categories a"));
    options.table.categories = {"a"};
    EXPECT_EQ(inputs(text).front(), 0);
  }
}

TEST_F(TableColumns, NaIsAValueAmongOtherCodes) {
  options.inputs = {"a"};
  EXPECT_THAT(inputs("a,y\nEU,0\nNA,0\nAS,0\n"), ElementsAre(1, 2, 0));
  EXPECT_THAT(inputs("a,y\nred,0\nNA,0\nblue,0\n"), ElementsAre(1, 0));
  EXPECT_THAT(targets("a,y\n1,EU\n2,NA\n3,AS\n"), ElementsAre(1, 2, 0));
}

TEST_F(TableColumns, TagsFillAnOutputOfSeveralLabels) {
  options.label_sets = {{3}};
  for (const char* cells : {"a\n1,c b", "a\n1,\"b, c\"", "a\n1,b;c", "a b\n1,b c|c d", "0\n1,2 1",
                            "['a']\n1,\"['b', 'c']\""}) {
    EXPECT_THAT(targets(fmt::format("x,y\n1,{}\n1,\n", cells)),
                ElementsAre(1, 0, 0, 0, 1, 1, 0, 0, 0))
        << cells;
  }
  EXPECT_THAT(table("x,y\n1,a\n1,a b\n1,b c\n").arrays[1].columns, ElementsAre("a", "b", "c"));
  EXPECT_THAT(targets("x,y\n1,2\n"), ElementsAre(0, 0, 1));
  EXPECT_THAT(refusal("x,y\n1,a b\n1,c d\n"), HasSubstr("4 units"));
  options.label_sets[0].names = {"a", "b", "c"};
  EXPECT_THAT(targets("x,y\n1,c\n"), ElementsAre(0, 0, 1));
  EXPECT_THAT(refusal("x,y\n1,c d\n"), HasSubstr("the label 'd'"));
}

TEST_F(TableColumns, APackIsNumberedAsTheModelIs) {
  options.inputs = {"a", "colour"};
  options.table.one_hot = {"colour"};
  options.label_sets = {{2}};
  write("t.csv", "a,colour,y\n5,red,p\n,red,p\n6,green,p q\n");
  write_pack(path("t.csv"), options, 1, path("pack.h5"));
  options.categories = {{"colour", {"blue", "green", "red"}}};
  options.label_sets[0].names = {"q", "p"};
  EXPECT_THAT(values("pack.h5", "a,colour"), ElementsAre(5, 2, 6, 1));
  EXPECT_THAT(values("pack.h5", "y"), ElementsAre(0, 1, 1, 1));
  options.target_count = 0;
  EXPECT_THAT(open("pack.h5").incomplete, ElementsAre(1));
  options.categories[0].values.pop_back();
  EXPECT_THAT(refusal_for("pack.h5"), HasSubstr("the category 'red'"));
}

TEST_F(TableColumns, IdsTextAndCopiesOfTheTargetAreNoInputsByDefault) {
  const std::string text = repeated(
      "PassengerId,a,b,y", [](int i) { return fmt::format("{},{},1,{}", i, i % 3, i % 2); });
  options.input_shapes = {{2}};
  EXPECT_THAT(table(text).arrays[0].columns, ElementsAre("a", "b"));
  options.input_shapes = {{3}};
  EXPECT_THAT(refusal(text), HasSubstr("--inputs a,b --input-shape 2"));
  EXPECT_THAT(refusal("a,b,colour,y\n1,2,red,0\n"), HasSubstr("--inputs a,b,colour"));
  options.input_shapes = {{2}};
  EXPECT_THAT(
      refusal(repeated("a,label_no,label", [](int i) { return fmt::format("1,{0},c{0}", i % 3); })),
      AllOf(HasSubstr("'label_no'"), HasSubstr("repeats the target")));
  options.inputs = {"a", "y"};
  options.targets = {"y"};
  EXPECT_THAT(refusal(text), HasSubstr("both the target and an input"));
}

TEST_F(TableColumns, RowsOfSumsArePassedOverButNamesThatSoundLikeThemAreNot) {
  options.inputs = {"a"};
  EXPECT_THAT(
      inputs("n,a,y\np,1,2\nq,3,4\nEast Total,4,6\nr,5,6\nTotal:,9,12\nAverage,3,4\nSource: us\n"),
      ElementsAre(1, 3, 5));
  EXPECT_THAT(inputs("n,a,y\nShell,1,2\nTotal,3,4\nBP,5,6\n"), ElementsAre(1, 3, 5));
  options.inputs = {"op"};
  EXPECT_THAT(inputs("op,y\nsum,1\nmax,2\nsum,3\n"), ElementsAre(1, 0, 1));
}

}  // namespace
}  // namespace trainer::testing
