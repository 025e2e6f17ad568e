// The examples' data is not here, so each takes a step on made-up files of the same layout.

#include <fmt/format.h>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Recipes : public RunTest {
 public:
  void take_a_step(const std::string& example, const Names& flags) const {
    run(2, Names{source_file("examples/" + example + "/job.yaml"), "--max-steps", "1",
                 "--batch-size", "2", "--out", "run", "--cache-dir", "cache"} +
               flags);
  }

  double score(const std::string& name) const { return read_column("run/history.csv", name).at(0); }

  /// Bright down to row `edge`, and black below.
  void write_picture(const std::string& name, int size, int edge) const {
    std::string pixels(edge * size, '\xff');
    pixels.resize(size * size);
    write(name, fmt::format("P5 {0} {0} 255\n{1}", size, pixels));
  }
};

TEST_F(Recipes, Membranes) {
  for (int slice = 0; slice < 6; ++slice) {
    write_picture(fmt::format("membrane/train/image/{}.png", slice), 144, 60 + slice);
    write_picture(fmt::format("membrane/train/label/{}.png", slice), 144, 60 + slice);
  }
  take_a_step("membranes", {"--data", "membrane"});
  EXPECT_GE(score("val_membrane_dice"), 0);
}

TEST_F(Recipes, Vessels) {
  const Tensor volumes = random_tensor({2, 28, 28, 28}, 1), labels{{2, 1}, {0, 1}};
  write_hdf5("vessels.h5", {{"train_images", volumes},
                            {"train_labels", labels},
                            {"val_images", random_tensor(volumes.shape, 2)},
                            {"val_labels", labels}});
  take_a_step("vessels", {"--data", "vessels.h5", "--validation", "vessels.h5"});
  EXPECT_LE(score("val_AUC"), 1);
}

TEST_F(Recipes, Pollution) {
  std::string text = "No,pm2.5,DEWP,TEMP,PRES,cbwd,Iws,Is,Ir\r\n0,NA,0,0,0,NW,0,0,0\r\n";
  for (int hour = 1; hour < 100; ++hour) {
    text += fmt::format("{0},{1},{0},{0},{0},NW,{0},{0},0\r\n", hour, 1000 * (hour % 2));
  }
  write("pollution.csv", text);
  take_a_step("pollution", {"--data", "pollution.csv"});
  // Untrained, it says about the mean, which is 500 from every value.
  EXPECT_NEAR(score("val_rmse"), 500, 100);
}

TEST_F(Recipes, Faces) {
  for (const int person : {1, 2, 31, 32}) {
    for (const int photo : {1, 2}) {
      write_picture(fmt::format("faces/training/s{}/{}.pgm", person, photo), 40, person);
    }
  }
  ASSERT_EQ(run_process({source_file("examples/faces/list.sh"), "faces"}, folder()).code, 0);
  take_a_step("faces", {"--data", "people-1-30.csv"});
  // A person's photographs are equal here, so any model tells the pairs apart.
  EXPECT_THAT(run(1, {"evaluate", "--model", "run/last.h5", "--data", "pairs-31-40.csv"}).out,
              ::testing::AllOf(HasSubstr("6 samples"), HasSubstr("AUC 1.0")));
}

}  // namespace
}  // namespace trainer::testing
