#include <fmt/format.h>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

class TableJobs : public RunTest {
 public:
  /// The cells of each row, without the header.
  std::vector<Names> predict(const std::string& model, const std::string& data) const {
    run(kNoLauncher, {"predict", "--model", model, "--data", data, "--out", "p.csv"});
    std::vector<Names> rows;
    for (const std::string& line : split(read("p.csv"), '\n')) {
      if (!line.empty()) rows.push_back(split(line, ','));
    }
    rows.erase(rows.begin());
    return rows;
  }
};

TEST_F(TableJobs, EachShopIsForecastFromRowsThatComeNewestFirst) {
  std::string table = "Date,Shop,Sales\n";
  for (int day = 31; day > 0; --day) {
    table +=
        fmt::format("{0}/01/2024,north,{1}\n{0}/01/2024,south,{2}\n", day, 100 + day, 50 + day);
  }
  write("sales.csv", table);
  write("job.yaml", R"(
model: [{Input: {shape: [3, 1]}}, Flatten, {Dense: {units: 1}}]
data: sales.csv
targets: sales
window: 3
validation-split: 0.25
standardize: true
loss: mse
learning-rate: 0.05
epochs: 100
)");
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--out", "mixed"}), {"--series Shop"}));
  run(kNoLauncher, {"job.yaml", "--series", "Shop", "--out", "run"});
  EXPECT_THAT(read("run/train.log"), HasSubstr("Training data: 36 samples"));
  EXPECT_THAT(read("run/train.log"), HasSubstr("Validation data: 14 samples"));
  const std::vector<Names> rows = predict("run/best.h5", "sales.csv");
  ASSERT_EQ(rows.size(), 2 * 29);
  EXPECT_THAT(read("p.csv"), StartsWith("sample,Shop,Date,Sales\n"));
  EXPECT_THAT(rows[56], ElementsAre("sales.csv:2", "north", "31/01/2024", ::testing::_));
  EXPECT_NEAR(std::stod(rows[56][3]), 132, 0.5);
  EXPECT_NEAR(std::stod(rows[57][3]), 82, 0.5);

  run(kNoLauncher, {"pack", "--data", "sales.csv", "--targets", "sales", "--window", "3",
                    "--series", "Shop", "--out", "sales.h5"});
  run(kNoLauncher, {"job.yaml", "--data", "sales.h5", "--out", "packed"});
  EXPECT_EQ(predict("packed/best.h5", "sales.h5"), rows);
}

TEST_F(TableJobs, FallingDatesOfAnUnknownFormAreRefusedUntilItIsGiven) {
  std::string table = "date,y\n";
  for (int day = 20; day > 0; --day) table += fmt::format("{0} janv. 2024,{0}\n", day);
  write("t.csv", table);
  write("job.yaml",
        "model: [{Input: {shape: [3, 1]}}, Flatten, {Dense: {units: 1}}]\n"
        "data: t.csv\nwindow: 3\nloss: mse\n");
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--out", "no"}), {"--time-format"}));
  run(kNoLauncher, {"job.yaml", "--time-format", "%d janv. %Y", "--out", "run"});
  EXPECT_EQ(predict("run/best.h5", "t.csv").back().at(1), "20 janv. 2024");
}

TEST_F(TableJobs, OneOfSeveralLabelsIsNotTakenForTags) {
  write("t.csv", "size,cloud,road,water\n2.5,0,1,1\n3.5,1,0,0\n");
  write("job.yaml",
        "model: [{Input: {shape: [1]}}, {Dense: {units: 3, activation: sigmoid}}]\n"
        "data: t.csv\nloss: binary_crossentropy\nout: run\noverwrite: true\n");
  for (const Names& job : {Names{"job.yaml"}, Names{"job.yaml", "--targets", "water"}}) {
    EXPECT_TRUE(is_refused(start(kNoLauncher, job), {"--targets cloud,road,water"}));
  }
  run(kNoLauncher, {"job.yaml", "--targets", "cloud,road,water"});
}

TEST_F(TableJobs, AModelKeepsItsCategoriesWhenItPredictsAndTrainsOn) {
  std::string table = "colour,y\n";
  for (int row = 0; row < 4; ++row) table += "blue,-4\ngreen,10\nred,3\n";
  write("all.csv", table);
  write("job.yaml", R"(
model: [{Input: {shape: [1]}}, {Embedding: {input_dim: 3, output_dim: 1}}, Flatten]
data: all.csv
inputs: colour
standardize: true
loss: mse
optimizer: SGD
learning-rate: 1
epochs: 10
)");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  write("red.csv", "colour,y\nred,3\nred,3\n");
  run(kNoLauncher,
      {"--model", "run/last.h5", "--data", "red.csv", "--out", "more", "--epochs", "1"});
  write("new.csv", "colour\nred\n\ngreen\n");
  const std::vector<Names> rows = predict("more/last.h5", "new.csv");
  ASSERT_EQ(rows.size(), 3);
  EXPECT_NEAR(std::stod(rows[0][1]), 3, 0.01);
  EXPECT_EQ(rows[1][0], "new.csv:3");
  EXPECT_NEAR(std::stod(rows[2][1]), 10, 0.01);
  write("new.csv", "colour\npink\n");
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"predict", "--model", "run/last.h5", "--data",
                                             "new.csv", "--out", "q.csv"}),
                         {"'pink' in line 2"}));
}

TEST_F(TableJobs, TagsKeepTheirUnitsInDataThatLacksSome) {
  write("all.csv", "u,v,label\n1,0,road water\n0,1,cloud\n");
  write("some.csv", "u,v,label\n1,0,water;road\n");
  write("job.yaml", R"(
model: [{Input: {shape: [2]}}, {Dense: {units: 3, activation: sigmoid}}]
data: all.csv
loss: binary_crossentropy
learning-rate: 0.5
epochs: 20
)");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const Outcome scored =
      run(kNoLauncher, {"evaluate", "--model", "run/last.h5", "--data", "some.csv"});
  EXPECT_THAT(scored.out, HasSubstr("loss 0.00"));
  predict("run/last.h5", "some.csv");
  EXPECT_THAT(read("p.csv"), HasSubstr("cloud,road,water\n"));
}

TEST_F(TableJobs, AnArrayIsNamedInAnyCase) {
  write_small_job(8);
  run(kNoLauncher, {"job.yaml", "--inputs", "X", "--targets", "Y", "--out", "run"});
  EXPECT_THAT(read("run/train.log"), HasSubstr("('x', 'y')"));
}

}  // namespace
}  // namespace trainer::testing
