// Stock models go in, train as in PyTorch, and come back: see scripts/onnx_transformers.py.

#include "formats/safetensors.h"
#include "formats/zip.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

class StockModel : public RunTest {
 public:
  /// Takes "timm_vit/script2" out of the archive, as model.onnx, with its model's arrays.
  void unpack(const std::string& file) {
    const ZipArchive zip(source_file("tests/reference/onnx_files/transformers.zip"));
    for (const ZipArchive::Entry& entry : zip.entries()) {
      if (Path(entry.name).parent_path() != Path(file).parent_path()) continue;
      write(entry.name == file + ".onnx" ? "model.onnx" : Path(entry.name).filename().string(),
            zip.read(entry.name, entry.size));
    }
    const bool has_mask = file.starts_with("hf_bert") || file.starts_with("hf_llama");
    const char* inputs = has_mask                      ? "input_ids,attention_mask"
                         : file.starts_with("hf_gpt2") ? "input_ids"
                         : file.starts_with("hf_vit")  ? "pixel_values"
                                                       : "x";
    data = {"--data", "data.npz", "--inputs", inputs, "--output-kind", "values"};
  }

  double error_of(const Names& model, const std::string& expected) const {
    run(kNoLauncher, Names{"predict", "--out", "ours.npy", "--overwrite"} + model + data);
    return relative_error(read_npy("ours.npy").values, read_npy(expected).values);
  }

  Outcome train(int ranks, const Names& more = {}) const {
    return run(ranks,
               Names{"--model", "model.onnx", "--targets", "y", "--loss", "mse", "--optimizer",
                     "sgd", "--learning-rate", "0.05", "--epochs", "3", "--out", "run"} +
                   data + more);
  }

  /// All of a state_dict as one vector, and its keys with their shapes.
  std::pair<std::vector<float>, Names> read_state(const std::string& name) const {
    const SafetensorsFile file(path(name));
    std::pair<std::vector<float>, Names> state;
    for (const auto& [key, array] : file.arrays()) {
      std::vector<float> values(element_count(array.shape));
      file.read(key, values);
      state.first.insert(state.first.end(), values.begin(), values.end());
      state.second.push_back(key + to_string(array.shape) + array.type);
    }
    return state;
  }

  Names data;
  const Names to_torch{"export", "--model", "run/last.h5",     "--layout",
                       "torch",  "--out",   "ours.safetensors"};
};

class UnfoldedModel : public StockModel, public ::testing::WithParamInterface<const char*> {};
class FoldedModel : public UnfoldedModel {};

TEST_P(UnfoldedModel, TrainsAsInPyTorchAndComesBackAsAStateDict) {
  const std::string file = GetParam();
  unpack(file);
  EXPECT_LE(error_of({"--model", "model.onnx"}, "outputs.npy"), 1e-5);
  train(3);
  EXPECT_EQ(read("run/job.yaml").find("ScaledDotProductAttention") == std::string::npos,
            file.starts_with("timm_convnext"));

  // UNETR has norms that it never calls, which no ONNX file holds.
  run(kNoLauncher, file.starts_with("unetr")
                       ? to_torch + Names{"--state-dict", "before.safetensors"}
                       : to_torch);
  const auto ours = read_state("ours.safetensors"), theirs = read_state("after.safetensors");
  ASSERT_EQ(ours.second, theirs.second);
  const std::vector<float> before = read_state("before.safetensors").first;
  EXPECT_LE(relative_error(difference(ours.first, before), difference(theirs.first, before)), 1e-4);
  EXPECT_LE(error_of({"--model", "model.onnx", "--weights", "after.safetensors"}, "trained.npy"),
            1e-5);
}

TEST_P(FoldedModel, PredictsAndTrainsButHasNoStateDict) {
  unpack(GetParam());
  EXPECT_LE(error_of({"--model", "model.onnx"}, "outputs.npy"), 1e-5);
  EXPECT_THAT(train(kNoLauncher).err, HasSubstr("folded"));
  EXPECT_LE(error_of({"--model", "run/last.h5"}, "trained.npy"), 1e-2);
  EXPECT_TRUE(is_refused(start(kNoLauncher, to_torch),
                         {"folded", "optimize=False", "do_constant_folding=False"}));
}

const auto kByFile = [](const auto& file) { return join(split(file.param, '/'), "_"); };
INSTANTIATE_TEST_SUITE_P(Recorded, UnfoldedModel,
                         ::testing::Values("timm_vit/scriptn", "timm_vit/dynamo1",
                                           "timm_swin/dynamo2", "timm_convnext/script2",
                                           "hf_vit/script2", "hf_bert/scriptn", "hf_bert/dynamo2",
                                           "hf_gpt2/dynamo2", "hf_llama/dynamo1", "unetr/script2",
                                           "encoder/dynamo2", "encoder_time_first/script2"),
                         kByFile);
INSTANTIATE_TEST_SUITE_P(Recorded, FoldedModel,
                         ::testing::Values("timm_vit/script1_folded", "timm_vit/dynamo1_folded",
                                           "timm_swin/dynamo2_folded", "hf_bert/dynamo2_folded",
                                           "hf_gpt2/dynamo2_folded"),
                         kByFile);

TEST_F(StockModel, GoesBackToOnnxAfterTraining) {
  unpack("hf_bert/dynamo2");
  train(kNoLauncher);
  run(kNoLauncher, {"export", "--model", "run/last.h5", "--out", "again.onnx"});
  EXPECT_LE(error_of({"--model", "again.onnx"}, "trained.npy"), 1e-5);
}

TEST_F(StockModel, AStatedMeanAndDeviationFollowTheModel) {
  unpack("timm_vit/scriptn");
  Tensor x = random_tensor({5, 3, 8, 8}, 1);
  write_hdf5("plain.h5", {{"x", x}, {"y", random_tensor({5, 3}, 2)}});
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    x.values[i] = (x.values[i] * 0.25F + static_cast<float>(i / 64 % 3)) * 10;
  }
  write_hdf5("raw.h5", {{"x", x}, {"y", random_tensor({5, 3}, 2)}});
  data = {"--data", "plain.h5"};
  train(kNoLauncher);
  run(kNoLauncher, Names{"predict", "--model", "run/last.h5", "--out", "plain.npy"} + data);

  data = {"--data", "raw.h5"};
  train(2, {"--overwrite", "--rescale", "0.1", "--mean", "0,1,2", "--deviation", "0.25"});
  EXPECT_LE(error_of({"--model", "run/last.h5"}, "plain.npy"), 1e-4);
  run(kNoLauncher,
      {"export", "--model", "run/last.h5", "--with-preprocessing", "--out", "whole.onnx"});
  EXPECT_LE(error_of({"--model", "whole.onnx"}, "plain.npy"), 1e-4);
  EXPECT_TRUE(is_refused(
      start(kNoLauncher,
            Names{"predict", "--model", "model.onnx", "--mean", "1,2", "--out", "no.npy"} + data),
      {"2 numbers", "3 channels"}));
}

}  // namespace
}  // namespace trainer::testing
