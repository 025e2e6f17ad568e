// What a run shows of itself. tests/reference/scripts/tensorboard_check.py has TensorBoard's own
// reader.

#include <fmt/format.h>

#include <set>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::IsSupersetOf;

class Watching : public RunTest {
 public:
  Watching() { write_small_job(200); }

  static Names job(const Names& flags) { return Names{"job.yaml", "--out", "run"} + flags; }

  static int occurrences(const std::string& text, const std::string& word) {
    int count = 0;
    for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      ++count;
    }
    return count;
  }
};

TEST_F(Watching, EveryRanksTimeIsAccountedFor) {
  const Outcome outcome = run(2, job({"--epochs", "20", "--validation-split", "0.2"}));
  const Config summary = read_json("run/summary.json");
  EXPECT_NE(summary.at("bottleneck").text, "unknown");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Limited by"), HasSubstr("busy"), Not(HasSubstr("\r")),
                                 Not(HasSubstr("\033"))));
  double fractions = 0;
  for (const Config& fraction : summary.at("shares").items) fractions += fraction.number(0);
  EXPECT_NEAR(fractions, 1, 1e-9);
  for (const Config& rank : summary.at("ranks").items) {
    double seconds = 0;
    for (const Config& part : rank.at("seconds").items) seconds += part.number(0);
    EXPECT_LE(seconds, rank.at("wall_seconds").number()) << "Some time was counted twice.";
    EXPECT_GT(rank.at("seconds").at("validation").number(), 0);
  }
}

TEST_F(Watching, QuietLeavesTheLinesToTheLogFile) {
  const Outcome outcome = run(kNoLauncher, job({"--quiet", "--profile", "--device", "cpu"}));
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(read("run/train.log"),
              AllOf(HasSubstr("Epoch 1/1"), HasSubstr("GFLOP/s  first: convolution")));
}

TEST_F(Watching, TheTraceHasAllLanesOfAllRanks) {
  run(2, job({"--trace"}));
  std::set<std::string> lanes;
  const Config trace = read_json("run/trace.json");
  for (const Config& event : trace.at("traceEvents").items) {
    if (event.at("name").text != "thread_name") continue;
    lanes.insert(event.at("pid").text + split(event.at("args").at("name").text, ' ')[0]);
  }
  EXPECT_THAT(lanes,
              IsSupersetOf({"0loader", "0copy", "0compute", "0collective", "1loader", "1compute"}));
}

TEST_F(Watching, AResumeDoublesNoStepForTensorBoard) {
  run(kNoLauncher, job({"--max-steps", "30"}));
  const auto rates = [&] {
    return occurrences(read("run/tensorboard/events.out.tfevents.trainer"), "learning_rate");
  };
  const std::string summary = read("run/summary.json"), page = read("run/report.html");
  run(kNoLauncher, job({"--max-steps", "30", "--resume"}));
  EXPECT_EQ(read("run/summary.json") + read("run/report.html"), summary + page);
  EXPECT_EQ(rates(), 2);
  run(kNoLauncher, job({"--epochs", "3", "--resume"}));
  EXPECT_EQ(rates(), 3);
  run(kNoLauncher, job({"--overwrite"}));
  EXPECT_EQ(rates(), 1);
}

TEST_F(Watching, TheReportCountsWhatValidationSawAndKeepsNamesAsText) {
  for (int i = 0; i < 12; ++i) {
    for (const char* part : {"train", "val"}) {
      write(fmt::format("pets/{}/{}/<u>{}.pgm", part, i < 5 ? "<script>\"&" : "dog", i),
            "P5 2 2 255\n" + std::string(4, part[0]));
    }
  }
  // With equal images, one class is all wrong.
  write("pets.yaml",
        "[{Input: {shape: [2, 2, 1]}}, Flatten, {Dense: {units: 2, activation: softmax}}]");
  run(2, job({"--model", "pets.yaml", "--data", "pets", "--validation", "pets", "--cache-dir",
              "cache", "--validate-on", "all"}));
  const std::string page = read("run/report.html");
  EXPECT_THAT(page, AllOf(HasSubstr("Of 12 samples"), HasSubstr(">5</td>"), HasSubstr(">7</td>"),
                          HasSubstr("data:image/png;base64,iVBOR")));
  EXPECT_THAT(page, AllOf(HasSubstr("&#60;script&#62;&#34;&#38;"), HasSubstr("&#60;u&#62;")));
  for (const char* unwanted : {"<script", "<u>", "http:", "https:"}) {
    EXPECT_THAT(page, Not(HasSubstr(unwanted)));
  }
}

}  // namespace
}  // namespace trainer::testing
