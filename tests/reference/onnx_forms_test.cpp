// Every form of an operator is either refused or computes what ONNX Runtime does.

#include <cstdlib>

#include "check/case_runner.h"
#include "device/cpu/cpu_device.h"
#include "formats/zip.h"
#include "graph/operations/elementwise.h"
#include "interop/onnx/import/layout.h"
#include "model/model.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

namespace importing = onnx::importing;

class OnnxForms : public RunTest {
 public:
  /// Of form.onnx. Input and output have the file's order of axes.
  onnx::Tensor predict(onnx::Tensor x) const {
    const auto imported =
        importing::import_model(path("form.onnx"), [](auto&&...) { return std::nullopt; });
    const Model model(imported.definition);
    const auto is_reordered = [](const std::string& note) {
      return note.find("batch on axis") != std::string::npos;
    };
    if (std::ranges::any_of(imported.notes, is_reordered)) {
      throw InputError("it is time-major.", "");
    }
    if (is_channels_first(model, model.inputs()[0].name)) {
      x = importing::transposed(x, importing::channels_last(x.shape.size()));
    }
    Graph graph;
    const Lowered lowered = model.lower(
        graph, {.local_batch = {x.shape[0], x.shape[0]}, .input_shapes = {without_batch(x.shape)}});
    onnx::Floats memory;
    const auto put = [&](const onnx::Floats& values) {
      const Location place{Region::input, memory.size() * sizeof(float)};
      memory.insert(memory.end(), values.begin(), values.end());
      memory.resize(aligned(memory.size() * sizeof(float)) / sizeof(float));
      return place;
    };
    onnx::Tensor y = importing::filled(graph.shape(lowered.outputs[0]), 0);
    store(graph, lowered.outputs[0], put(y.floats));
    graph.place(lowered.step_input, put(onnx::Floats(graph.spec(lowered.step_input).bytes())));
    graph.place(lowered.inputs[0], put(x.floats));
    for (std::size_t v = 0; v < lowered.values.size(); ++v) {
      graph.place(lowered.values[v], put(imported.weights.at(lowered.variables[v].path).values()));
    }
    Program program(fuse(std::move(graph), fusion_target(*cpu_)), *cpu_);
    const Buffer input = cpu_->allocate(memory.size() * sizeof(float));
    const Buffer arena = cpu_->allocate(program.plan().bytes[Region::arena]);
    cpu_->copy(input.get(), memory.data(), memory.size() * sizeof(float), Stream::compute);
    PerRegion<std::byte*> regions;
    regions[Region::input] = input.get();
    regions[Region::arena] = arena.get();
    program.run(regions, {});
    cpu_->copy(y.floats.data(), input.get(), y.floats.size() * sizeof(float), Stream::compute);
    if (!is_channels_first(model, model.outputs()[0].name)) return y;
    Axes order = axes_between(0, y.shape.size());
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return importing::transposed(y, order);
  }

  onnx::Tensor predict(const onnx::Node& node, const std::vector<onnx::Tensor>& arrays,
                       const onnx::Tensor& x, std::int64_t opset = 18) const {
    Shape declared = x.shape;
    declared[0] = kFree;
    onnx::write(path("form.onnx"),
                {.opset = opset,
                 .graph = {"form", {{.name = "x", .shape = declared}}, {{"y"}}, arrays, {node}}});
    return predict(x);
  }

 private:
  std::unique_ptr<Device> cpu_ = open_cpu_device({});
};

/// Also where ONNX Runtime gives infinities, or rounding errors in place of zeros.
bool is_near_runtime(const onnx::Floats& actual, const onnx::Floats& wanted) {
  float largest = 1;
  for (const float value : wanted) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return std::ranges::equal(actual, wanted, [&](float a, float b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 1e-4F * largest;
  });
}

TEST_F(OnnxForms, EqualOnnxRuntimeOrAreRefused) {
  const char* other = std::getenv("TRAINER_ONNX_FORMS");
  const ZipArchive forms(other ? Path(other)
                               : Path(source_file("tests/reference/onnx_files/forms.zip")));
  std::size_t refusals = 0;
  for (const ZipArchive::Entry& entry : forms.entries()) {
    write("form.onnx", forms.read(entry.name, entry.size));
    const std::string refusal = refusal_of([&] {
      const std::vector<onnx::Tensor> arrays = onnx::read(path("form.onnx")).graph.initializers;
      const onnx::Floats actual = predict(arrays[arrays.size() - 2]).floats;
      EXPECT_TRUE(is_near_runtime(actual, arrays.back().floats))
          << entry.name << " is off by " << relative_error(actual, arrays.back().floats);
    });
    if (refusal.empty()) continue;
    ++refusals;
    if (other) std::cout << entry.name << " is refused: " << split(refusal, '\n')[0] << '\n';
  }
  if (!other) {
    EXPECT_LE(refusals, forms.entries().size() / 5);
  }
}

TEST_F(OnnxForms, CrossedBoundsEmptyAxesAndOldResizingAreRight) {
  const onnx::Tensor x{.shape = {1, 5}, .floats = {-3, -1, 0, 2, 4}};
  EXPECT_EQ(predict({"Clip", {"x", "a", "b"}, {"y"}},
                    {{.name = "a", .floats = {1}}, {.name = "b", .floats = {-1}}}, x)
                .floats,
            onnx::Floats(5, -1));
  EXPECT_EQ(
      predict({"ReduceSumSquare", {"x"}, {"y"}, {{"noop_with_empty_axes", std::int64_t{1}}}}, {}, x)
          .floats,
      (onnx::Floats{9, 1, 0, 4, 16}));
  const onnx::Tensor scales{.name = "s", .shape = {2}, .floats = {1, 0.6F}};
  EXPECT_EQ(predict({"Resize", {"x", "s"}, {"y"}}, {scales}, x, 10).floats,
            (onnx::Floats{-3, 0, 4}));
}

TEST_F(OnnxForms, WhatNoRuleHasReadIsRefusedUnlessItIsTheDefault) {
  const onnx::Tensor x{.shape = {1, 2}, .floats = {-1, 2}};
  const auto cast = [&](std::int64_t saturate) {
    return onnx::Node{"Cast", {"x"}, {"y"}, {{"to", std::int64_t{1}}, {"saturate", saturate}}};
  };
  EXPECT_EQ(predict(cast(1), {}, x, 19).floats, x.floats);
  EXPECT_THAT(refusal_of([&] { predict(cast(0), {}, x, 19); }), HasSubstr("'saturate'"));
  EXPECT_THAT(refusal_of([&] {
                predict({"Relu", {"x", "x"}, {"y"}}, {}, x);
              }),
              HasSubstr("input 1"));
  const std::vector<onnx::Tensor> arrays{
      {.name = "w", .shape = {2, 3}, .floats = spread_values(6, 0)},
      {.name = "c", .shape = {3, 1}, .floats = {1, 2, 3}}};
  EXPECT_THAT(refusal_of([&] {
                predict({"Gemm", {"x", "w", "c"}, {"y"}}, arrays, x);
              }),
              HasSubstr("along the batch"));
}

TEST_F(OnnxForms, AConstantOfAnySizeCanBeAFactor) {
  for (const Shape& shape : {Shape{5000}, Shape{300, 1000}}) {
    const onnx::Tensor factors{
        .name = "c", .shape = shape, .floats = spread_values(element_count(shape), 0)};
    onnx::Floats wanted = factors.floats;
    for (float& value : wanted) value *= 2;
    EXPECT_EQ(
        predict({"Mul", {"x", "c"}, {"y"}}, {factors}, importing::filled(with_batch(1, shape), 2))
            .floats,
        wanted);
  }
}

}  // namespace
}  // namespace trainer::testing
