#include <fmt/format.h>

#include <random>

#include "formats/yaml.h"
#include "formats/zip.h"
#include "interop/first_weights.h"
#include "interop/keras/import/compilation.h"
#include "interop/keras/json.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using keras::KerasFile;

class KerasImport : public ::testing::Test, public Workspace {
 public:
  KerasFile open(const std::string& contents) const {
    const auto file = KerasFile::open(write("model", contents));
    if (!file) throw InputError("this is not Keras's.", "");
    return *file;
  }

  /// A model of Keras 2 with the input `x`, whose last layer is `y`.
  static std::string graph_of(const std::string& layers, const std::string& more = "") {
    return R"({"class_name": "Model", "keras_version": "2.2.4-tf", "config": {"layers": [
        {"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [null, 4, 3]}},)" +
           layers + R"(], "input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]})" + more +
           "}";
  }

  std::string imported(const std::string& json) const {
    return to_yaml(keras::import_model(open(json)).description.to_config());
  }

  /// All that the program does with a model's file before it trains.
  void load(const std::string& contents) const {
    const KerasFile file = open(contents);
    const keras::ImportedModel imported = keras::import_model(file);
    keras::import_compilation(file, imported);
    const Model model(imported.description);
    if (!file.has_weights()) return;
    std::vector<float> values;
    Log log(false);
    const auto buffer = [&](std::size_t v) {
      values.resize(element_count(model.variables()[v].shape));
      return std::span(values);
    };
    set_first_weights({file.path, model, {}, 0}, buffer, log);
  }

  static std::string fixture(int version, const std::string& name) {
    return ZipArchive(source_file(fmt::format("tests/reference/keras_files/keras{}.zip", version)))
        .read(name, keras::kMaxJsonBytes);
  }
};

TEST_F(KerasImport, ReadsTheGraphNodesOfTensorFlowBefore24) {
  const auto formula = [&](const std::string& config) {
    return imported(graph_of(R"({"class_name": "TensorFlowOpLayer", "name": "y", "config": )" +
                             config + R"(, "inbound_nodes": [[["x", 0, 0, {}]]]})"));
  };
  EXPECT_THAT(formula(R"({"node_def": {"op": "Sub"}, "constants": {"0": 1.5}})"),
              HasSubstr("1.5 - x"));
  EXPECT_THAT(formula(R"({"node_def": {"op": "Mean", "attr": {"keep_dims": {"b": true}}},
                          "constants": {"1": [1, 2]}})"),
              HasSubstr("mean(x, [1, 2], keepdims=True)"));
  EXPECT_THAT(formula(R"({"node_def": {"op": "StridedSlice", "attr": {"ellipsis_mask": {"i": "1"},
                          "begin_mask": {"i": "2"}, "end_mask": {"i": "2"}}},
                          "constants": {"1": [0, 0], "2": [0, 0], "3": [1, -1]}})"),
              HasSubstr("x[..., ::-1]"));
  EXPECT_THAT(formula(R"({"node_def": {"op": "FFT"}})"), HasSubstr("ops.fft"));
}

TEST_F(KerasImport, KeepsAllThatWouldChangeTheResult) {
  const auto refusal = [&](const std::string& layers) {
    return refusal_of([&] { load(graph_of(layers)); });
  };
  const std::string from_x = R"("inbound_nodes": [[["x", 0, 0, {}]]]})";
  EXPECT_THAT(
      refusal(R"({"class_name": "GRU", "name": "y", "config": {"units": 2, "stateful": true},)" +
              from_x),
      HasSubstr("stateful"));
  EXPECT_THAT(refusal(R"({"class_name": "GRU", "name": "y", "config": {"units": 2},
                          "inbound_nodes": [[["x", 0, 0, {"mask": ["x", 0, 0]}]]]})"),
              HasSubstr("mask"));
  EXPECT_THAT(refusal(R"({"class_name": "Flatten", "name": "y", "config": {},)" + from_x +
                      R"(, {"class_name": "AddLoss", "name": "z", "config": {},)" + from_x),
              HasSubstr("AddLoss"));
  EXPECT_THAT(
      refusal(R"({"class_name": "Flatten", "module": "mine", "name": "y", "config": {},)" + from_x),
      HasSubstr("mine.Flatten"));
}

TEST_F(KerasImport, DropsTheMaskOperationsOfKeras3) {
  const auto from = [](const char* layer) {
    return fmt::format(
        R"({{"class_name": "__keras_tensor__", "config": {{"keras_history": ["{}", 0, 0]}}}})",
        layer);
  };
  const auto layer = [&](const char* module, const char* type, const char* config,
                         const char* source, const std::string& keywords) {
    return fmt::format(R"({{"module": "{0}", "class_name": "{1}", "name": "{1}", "config": {{{2}}},
                           "inbound_nodes": [{{"args": [{3}], "kwargs": {{{4}}}}}]}})",
                       module, type, config, from(source), keywords);
  };
  const std::string definition = imported(fmt::format(
      R"({{"module": "keras", "class_name": "Functional", "config": {{"layers": [
          {{"class_name": "InputLayer", "name": "x", "config": {{"batch_shape": [null, 4]}}}}, {}, {}, {}],
          "input_layers": ["x", 0, 0], "output_layers": ["LSTM", 0, 0]}}}})",
      layer("keras.layers", "Embedding", R"("mask_zero": true)", "x", ""),
      layer("keras.src.ops.numpy", "NotEqual", "", "x", ""),
      layer("keras.layers", "LSTM", R"("units": 2)", "Embedding",
            R"("mask": )" + from("NotEqual"))));
  EXPECT_THAT(definition, HasSubstr("LSTM: {name: LSTM, units: 2}"));
  EXPECT_THAT(definition, Not(HasSubstr("NotEqual")));
}

TEST_F(KerasImport, TellsKerasDiceFromTheUsers) {
  const auto custom_losses = [&](const std::string& loss) {
    KerasFile file = open(fixture(3, "sequential.keras"));
    file.training = keras::parse_json(R"({"loss": )" + loss + "}", "model");
    return keras::import_compilation(file, keras::import_model(file)).custom_losses;
  };
  const auto function = [](const char* module, const char* name, const char* registered) {
    return fmt::format(
        R"({{"module": "{}", "class_name": "function", "config": "{}", "registered_name": "{}"}})",
        module, name, registered);
  };
  EXPECT_EQ(custom_losses(R"("dice")"), Names{});
  EXPECT_EQ(custom_losses(function("keras.losses", "dice", "dice")), Names{});
  EXPECT_EQ(custom_losses(function("builtins", "dice", "function")), Names{"dice"});
  EXPECT_EQ(custom_losses(function("builtins", "huber", "huber")), Names{"huber"});
  EXPECT_EQ(custom_losses(R"({"module": null, "class_name": "Huber", "config": {}})"),
            Names{"Huber"});
}

TEST_F(KerasImport, JsonHasLimitsAndPythonsHabits) {
  EXPECT_THAT(refusal_of([] { keras::parse_json(std::string(100'000, '['), "deep"); }),
              HasSubstr("100 levels"));
  const Config read = keras::parse_json(
      R"({"a": -Infinity, "b": "NaN \" NaN", "c": {"class_name": "__tuple__", "items": [1]}})",
      "x");
  EXPECT_EQ(read.at("a").text, "-Infinity");
  EXPECT_EQ(read.at("b").text, "NaN \" NaN");
  EXPECT_TRUE(read.at("c").is_list());
  const std::string loop =
      R"({"class_name": "ReLU", "name": "y", "inbound_nodes": [[["y", 0, 0]]]})";
  EXPECT_THAT(refusal_of([&] { load(graph_of(loop)); }), HasSubstr("reads its own output"));
}

/// Anything but an InputError fails the test.
TEST_F(KerasImport, DamagedFilesLoadOrAreRefused) {
  std::mt19937 random(4);
  using Sample = std::pair<int, const char*>;
  for (const auto& [version, name] : {Sample{2, "nested.json"}, Sample{3, "nested.json"},
                                      Sample{2, "sequential.h5"}, Sample{3, "sequential.keras"}}) {
    const std::string whole = fixture(version, name);
    ASSERT_EQ(refusal_of([&] { load(whole); }), "");
    const int rounds = std::stoi(environment("TRAINER_FUZZ_ROUNDS").value_or("50"));
    for (int round = 0; round < rounds; ++round) {
      std::string damaged = whole;
      const std::size_t at = random() % whole.size();
      if (round % 5 == 0) {
        damaged.resize(at);
        EXPECT_NE(refusal_of([&] { load(damaged); }), "") << name << " cut at " << at;
      } else {
        damaged[at] = static_cast<char>(damaged[at] ^ (1U << (random() % 8)));
        EXPECT_NO_THROW(refusal_of([&] { load(damaged); })) << name << " changed at " << at;
      }
    }
  }
}

}  // namespace
}  // namespace trainer::testing
