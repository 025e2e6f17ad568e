// What can be known of a step's speed without a card: how many kernels it starts, how many bytes
// they move, and the machine code of the costliest.

#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <sanitizer/common_interface_defs.h>

#include <map>

#include "cli/command_line.h"
#include "device/codegen/kernel_source.h"
#include "device/cuda/runtime_compiler.h"
#include "device/program.h"
#include "gpu/gpu_under_test.h"
#include "job/job_reader.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/tests/simulated_run.h"
#include "step/planner.h"
#include "support/sample_groups.h"

namespace trainer::testing {
namespace {

/// At a batch size that people use on GPUs.
struct LargeStep {
  const char* name;
  std::int64_t batch_size;
  std::int64_t side;  ///< Of its RGB images.
  // The most that the project's own kernels may take in bf16.
  std::int64_t own_launches;
  double own_bytes;

  Shape target_shape() const {
    return name == std::string("unet") ? Shape{side, side, 1} : Shape{};
  }
  std::string job() const {
    const std::string network = name;
    const std::string model =
        network == "resnet50"
            ? "[{Input: {shape: [224, 224, 3]}}, ResNet50]\nloss: sparse_categorical_crossentropy"
            : "'" + source_file("examples/" + network + "/" + network + ".json") +
                  "'\nloss: binary_crossentropy";
    return "model: " + model +
           "\ndata: data.h5\noptimizer: adam\nbatch-size: " + std::to_string(batch_size);
  }
};

void PrintTo(const LargeStep& step,
             std::ostream* stream) {  // NOLINT(readability-identifier-naming)
  *stream << step.name;
}

class LargeSteps : public SimulatedRun, public ::testing::WithParamInterface<LargeStep> {};

INSTANTIATE_TEST_SUITE_P(OnAnH100, LargeSteps,
                         ::testing::Values(LargeStep{"resnet50", 128, 224, 380, 27e9},
                                           LargeStep{"unet", 8, 256, 90, 0.6e9},
                                           LargeStep{"siamese", 128, 69, 130, 0.5e9}),
                         ::testing::PrintToStringParamName());

TEST_P(LargeSteps, StayWithinTheirLaunchesAndBytes) {
  const LargeStep& step = GetParam();
  const Shape x{step.batch_size, step.side, step.side, 3};
  write_hdf5("data.h5",
             {{"x", {x, std::vector<float>(element_count(x))}},
              {"y", random_labels(with_batch(step.batch_size, step.target_shape()), 2, 1)}});
  write("job.yaml", step.job());
  variables.insert(variables.end(), {"SIMULATED_GPUS=90:80000", "SIMULATED_ARITHMETIC=off"});
  EXPECT_THAT(run(kNoLauncher, job({"--precision", "bf16", "--max-steps", "1"})).err,
              Not(HasSubstr("unfused")));
  const Config rank = read_json("gpu/summary.json").at("ranks").items.at(0);
  EXPECT_LE(rank.at("own_launches_per_step").integer(1), step.own_launches);
  EXPECT_LE(rank.at("own_bytes_per_step").integer(1, INT64_MAX), step.own_bytes);
}

/// Changes the simulator's settings while it lives.
struct RealCompiler {
  simulated_gpu::Settings original = simulated_gpu::settings();

  RealCompiler() {
    simulated_gpu::Settings& settings = simulated_gpu::settings();
    settings.cards = {{90, std::size_t{80} << 30U}};
    settings.computes = false;
    settings.has_real_nvrtc = true;
  }
  RealCompiler(const RealCompiler&) = delete;
  RealCompiler& operator=(const RealCompiler&) = delete;
  ~RealCompiler() { simulated_gpu::settings() = original; }
};

TEST(RealNvrtc, CompilesEveryKindOfKernelForOldAndNewCards) {
  const RealCompiler compiler;
  // One kernel with every operation, and one of each kind and type.
  std::vector<FusedGroup> groups{every_operation_group()};
  for (const auto& [type, name] : {std::pair(DataType::f16, "softmax [1, 5, 768]"),
                                   std::pair(DataType::bf16, "sums [2, 11112, 3]"),
                                   std::pair(DataType::f32, "pixels [1, 1, 77]")}) {
    const std::vector<SampleGroup> samples = small_sample_groups(type);
    groups.push_back(
        samples.at(std::ranges::find(samples, name, &SampleGroup::name) - samples.begin()).group);
  }
  // CUDA 12 knows the newest cards from 12.8 on.
  for (const int capability : {75, 90, CUDART_VERSION >= 12080 ? 120 : 89}) {
    for (const FusedGroup& group : groups) {
      EXPECT_THAT(compile_to_cubin(write_kernel(group).text, capability),
                  ::testing::StartsWith("\177ELF"));
    }
  }
}

class MachineCode {
 public:
  explicit MachineCode(const Workspace& workspace) : workspace_(workspace) {}

  bool has_tools() const { return dump({"--version"}).code == 0; }
  bool has_precompiled() const {
    return dump({"--list-elf", module_}).out.find("sm_90") != std::string::npos;
  }

  Names of_group(const FusedGroup& group) const {
    return instructions(
        {workspace_.write("kernel.cubin", compile_to_cubin(write_kernel(group).text, 90))});
  }

  /// The card's version of a kernel that the simulator has started.
  Names of_precompiled(void* kernel) {
    if (mangled_names_.empty()) list_precompiled();
    std::string name(4096, '\0');
    // It takes the address for one that a call returns to.
    __sanitizer_symbolize_pc(static_cast<char*>(kernel) + 1, "%f", name.data(), name.size());
    return instructions({"--gpu-architecture", "sm_90", "--function",
                         mangled_names_.at(name.substr(0, name.find('\0'))), module_});
  }

 private:
  /// launch/test.sh links the tools there, if it has had to install them.
  Outcome dump(const Names& arguments) const {
    const std::string path = (build_ / "tools").string() + ":" + environment("PATH").value_or("");
    return run_process(Names{"env", "PATH=" + path, "cuobjdump"} + arguments, workspace_.folder());
  }

  void list_precompiled() {
    for (const std::string& line : split(dump({"--dump-resource-usage", module_}).out, '\n')) {
      if (!line.starts_with("Function ")) continue;
      const std::string mangled = split(split(line, ' ').back(), ':').front();
      const std::unique_ptr<char, decltype(&free)> name(
          abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), free);
      if (name) mangled_names_[name.get()] = mangled;
    }
  }

  /// Such as "LDG.E.128 R4, [R2]", without their conditions.
  Names instructions(const Names& arguments) const {
    Names names;
    for (const std::string& line : split(dump(Names{"--dump-sass"} + arguments).out, '\n')) {
      if (!line.starts_with("/*") || line.find(';') == std::string::npos) continue;
      Names words = split(split(line, ';').front(), ' ');
      std::erase_if(words, [](const std::string& word) {
        return word.empty() || word[0] == '/' || word[0] == '@';
      });
      names.push_back(join(words, " "));
    }
    return names;
  }

  const Workspace& workspace_;
  Path build_ = Path(trainer_program()).parent_path();
  std::string module_ = build_ / "libtrainer_cuda.so";
  std::map<std::string, std::string> mangled_names_;
};

/// At most, as this counts the paths that a thread seldom takes too, such as a division's slow one.
double instructions_per_element(const Names& instructions, const Tiling& tiling) {
  constexpr int kInstructionBytes = 16;
  std::int64_t loop = 0;
  for (std::int64_t i = 0; i < std::ssize(instructions); ++i) {
    if (!instructions[i].starts_with("BRA")) continue;
    const std::int64_t target = std::stoll(split(instructions[i], ' ').back(), nullptr, 16);
    loop = std::max(loop, i + 1 - target / kInstructionBytes);
  }
  const std::int64_t repeats = tiling.turns / tiling.unrolled - 1;
  return static_cast<double>(std::ssize(instructions) + repeats * loop) /
         static_cast<double>(tiling.turns * tiling.lanes);
}

/// A generated kernel, or else a precompiled one.
struct CostlyKernel {
  const Node* node;
  void* precompiled = nullptr;
  std::size_t bytes = 0;  ///< Of all its launches.
};

std::vector<void*> kernels_started_by(const Graph& graph, const Node& node, Device& device) {
  Graph alone;
  std::size_t bytes = 0;
  Node copy = node;
  for (TensorIds* tensors : {&copy.inputs, &copy.outputs}) {
    for (TensorId& tensor : *tensors) {
      const TensorSpec& spec = graph.spec(tensor);
      tensor = alone.source(
          spec, Location{Region::arena, std::exchange(bytes, bytes + aligned(spec.bytes()))});
    }
  }
  alone.append(copy);
  Program program(alone, device);
  const Buffer buffer = device.allocate(bytes + program.plan().bytes[Region::arena]);
  PerRegion<std::byte*> memory;
  memory[Region::arena] = buffer.get();
  simulated_gpu::started_kernels().clear();
  program.run(memory, {});
  return simulated_gpu::started_kernels();
}

/// By the bytes that they move, which is what limits them.
std::vector<CostlyKernel> costliest_kernels(const Graph& graph, Device& device, std::size_t count) {
  std::vector<CostlyKernel> kernels;
  for (const Node& node : graph.nodes()) {
    const auto* group = node.operation.as<FusedGroup>();
    if (calls_library(node.operation)) continue;
    for (void* kernel :
         group ? std::vector<void*>{nullptr} : kernels_started_by(graph, node, device)) {
      auto known = std::ranges::find_if(kernels, [&](const CostlyKernel& other) {
        return other.precompiled == kernel &&
               (!group || *other.node->operation.as<FusedGroup>() == *group);
      });
      if (known == kernels.end()) known = kernels.insert(known, {&node, kernel});
      for (const TensorId input : node.inputs) known->bytes += graph.spec(input).bytes();
      for (const TensorId output : node.outputs) known->bytes += graph.spec(output).bytes();
    }
  }
  std::ranges::stable_sort(kernels, std::greater{}, &CostlyKernel::bytes);
  kernels.resize(count);
  return kernels;
}

TEST_P(LargeSteps, HaveWideKernelsThatKeepToTheirRegisters) {
  using ::testing::Contains, ::testing::ContainsRegex;
  MachineCode code(*this);
  if (!code.has_tools()) GTEST_SKIP() << "There is no cuobjdump. launch/test.sh installs it.";
  if (!code.has_precompiled()) GTEST_SKIP() << "This build has no code for sm_90.";
  const RealCompiler compiler;
  const LargeStep& step = GetParam();
  Log log(false);
  Config settings = gather_settings(CommandLine::parse({write("job.yaml", step.job())}), log);
  edit_model(settings);
  const Job job = read_job(settings, command_train);
  const StepSpec spec = step_spec_of(job);
  const std::unique_ptr<Device> gpu = load_gpus_under_test()->open(0, {Precision::bf16});
  const BatchLayout fields{std::vector(job.model.inputs().size(), Field{{step.side, step.side, 3}}),
                           {Field{step.target_shape()}},
                           {std::nullopt},
                           {std::nullopt}};
  Graph graph = StepCompiler{spec, Precision::bf16, gpu.get(), gpu_abilities()}.training(
      with_capacity(fields, step.batch_size), {step.batch_size, step.batch_size});
  graph.prune();

  int batch_norms = 0;
  for (const CostlyKernel& kernel : costliest_kernels(graph, *gpu, 10)) {
    const Node& node = *kernel.node;
    SCOPED_TRACE(std::string(node.operation.traits().name) + " of " + node.layer);
    const auto* group = node.operation.as<FusedGroup>();
    const Names instructions =
        group ? code.of_group(*group) : code.of_precompiled(kernel.precompiled);
    EXPECT_THAT(instructions, Contains(ContainsRegex("^LDG[^ ]*\\.128")));
    if (!node.outputs.empty() &&
        graph.spec(node.outputs[0]).count() >= graph.spec(node.inputs[0]).count() / 4) {
      EXPECT_THAT(instructions, Contains(ContainsRegex("^STG[^ ]*\\.128")));
    }
    EXPECT_THAT(instructions, Not(Contains(ContainsRegex("^(LDL|STL)"))));
    if (!group || node.is_backward || step.name != std::string("resnet50")) continue;
    // All its large forward groups apply batch norm, some with a sum and ReLU.
    const double cost = instructions_per_element(instructions, write_kernel(*group).tiling);
    RecordProperty(node.layer, std::to_string(cost));
    EXPECT_LE(cost, 20);
    ++batch_norms;
  }
  EXPECT_EQ(batch_norms > 0, step.name == std::string("resnet50"));
}

}  // namespace
}  // namespace trainer::testing
