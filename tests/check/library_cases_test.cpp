// TRAINER_LIBRARY_SEEDS asks for more than the quick sample, as after a change of oneDNN.

#include "check/library_cases.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "device/cpu/cpu_device.h"

namespace trainer {
namespace {

TEST(LibraryCases, EqualTheirPlainDefinitionsInEachPrecision) {
  const char* wanted = std::getenv("TRAINER_LIBRARY_SEEDS");
  int number = 0;
  for (const LibraryCase& problem : library_cases(wanted ? std::stoi(wanted) : 60)) {
    // Opened for fp32, it takes bf16 tensors on any processor.
    const auto cpu = open_cpu_device({.threads = 1 + number++ % 5 % 3});
    std::optional<CaseRunner::Results> plain;
    const LibraryCase remembered{problem,
                                 [&](const Arrays& inputs, const auto& cotangent, Device& device) {
                                   if (!plain) plain = problem.plainly(inputs, cotangent, device);
                                   return plain.value();
                                 }};
    for (const Precision precision : {Precision::fp32, Precision::bf16}) {
      EXPECT_LE(plain_error(remembered, *cpu, precision, *cpu), plain_tolerance(precision))
          << problem.name << " in " << name_of(precision);
    }
  }
}

TEST(LibraryCases, AWindowThatIsOffByOneIsCaught) {
  const auto cpu = open_cpu_device({});
  LibraryCase problem = library_case(ConvolutionSizes{2, 3, 4, 1, {{7, 2, 1, 1, 0, 1}}});
  EXPECT_LE(plain_error(problem, *cpu, Precision::fp32, *cpu), 1e-6);
  problem.build = library_case(ConvolutionSizes{2, 3, 4, 1, {{7, 2, 1, 1, 1, 0}}}).build;
  EXPECT_GT(plain_error(problem, *cpu, Precision::fp32, *cpu), 0.1);
}

}  // namespace
}  // namespace trainer
