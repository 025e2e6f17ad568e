// The program on three ranks against model.fit, as generate.py recorded it.

#include <cmath>

#include "formats/hdf5/file.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class AgainstKeras : public RunTest, public ::testing::WithParamInterface<const char*> {};

std::vector<float> minus(std::vector<float> a, const std::vector<float>& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] -= b.at(i);
  return a;
}

TEST_P(AgainstKeras, TrainsReportsAndPredictsAlike) {
  const std::string stem = source_file("tests/reference/keras_files/") + GetParam();
  const std::string keras = stem + ".h5";
  // Keras validated on its training data, which only evaluate may score. But the table's callbacks
  // follow val_loss, so it is validated on rows that are a rounding error away.
  const bool validates = stem.ends_with("table");
  if (validates) {
    Tensor x = read_hdf5(keras, "x");
    for (float& value : x.values) value = std::nextafter(value, INFINITY);
    write_hdf5("held.h5", {{"x", x}, {"y", read_hdf5(keras, "y")}});
  }
  run(3,
      Names{stem + ".yaml", "--data", keras, "--weights", keras, "--no-shuffle", "--out", "run"} +
          (validates ? Names{"--validation", "held.h5"} : Names{}));

  // The change of the weights is a far sharper test than the weights are.
  const std::vector<float> first = read_weights(keras);
  EXPECT_LE(relative_error(minus(read_weights("run/last.h5"), first),
                           minus(read_weights(keras, "trained/"), first)),
            1e-4);

  const Config scores =
      parse_json(run(3, {"evaluate", "--model", "run/last.h5", "--data", keras, "--json"}).out);
  int columns = 0;
  for (const std::string& array : Hdf5File::open(keras).array_names()) {
    if (!array.starts_with("history/")) continue;
    const std::string name = split(array, '/')[1];
    const bool is_evaluated = name.starts_with("val_") && !validates;
    const std::vector<double> column = is_evaluated
                                           ? std::vector{scores.at(name.substr(4)).number()}
                                           : read_column("run/history.csv", name);
    std::vector<float> expected = read_hdf5(keras, array).values;
    if (is_evaluated) expected = {expected.back()};
    EXPECT_LE(relative_error(std::vector<float>(column.begin(), column.end()), expected), 1e-4)
        << array;
    ++columns;
  }
  EXPECT_GE(columns, 2);

  run(2, {"predict", "--model", "run/last.h5", "--data", keras, "--out", "outputs.npy"});
  const Tensor expected = read_hdf5(keras, "predictions");
  EXPECT_EQ(read_npy("outputs.npy").shape, expected.shape);
  EXPECT_LE(relative_error(read_npy("outputs.npy").values, expected.values), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Jobs, AgainstKeras,
                         ::testing::Values("images", "sequences", "volumes", "masks", "table"),
                         [](const auto& job) { return job.param; });

}  // namespace
}  // namespace trainer::testing
