#include "device/self_check/self_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <set>

#include "device/kernel_cache.h"
#include "device/program.h"
#include "device/self_check/comparison.h"
#include "graph/fused_group.h"
#include "graph/operations/neural/attention.h"
#include "kernels/values.h"
#include "plan/cost.h"

namespace trainer {
namespace {

/// Positive data gives a root or a logarithm values to compare. Signed data takes both branches.
/// A mask is a ReLU's output, so half of it is zero.
enum class SeededSigns { mixed, positive, rectified };

/// Multiples of 1/64 up to 2, which every precision holds exactly. An input repeats them, and their
/// number is prime, so that rows and tiles differ.
std::vector<std::byte> seeded_pattern(const TensorSpec& spec, SeededSigns signs, float scale,
                                      std::size_t seed) {
  const auto count = static_cast<int>(std::min<std::int64_t>(spec.count(), 65521));
  std::vector<std::byte> bytes(count * size_of(spec.type));
  std::mt19937 random(seed);
  for (int i = 0; i < count; ++i) {
    const auto whole = static_cast<float>(random() % 128 + 1);
    const float other_sign = signs == SeededSigns::mixed ? -1 : 0;
    const float sign = signs != SeededSigns::positive && random() % 2 == 0 ? other_sign : 1;
    kernels::Values{bytes.data(), spec.type}.set(
        i, spec.type == DataType::u8 ? whole : sign * whole / 64 * scale);
  }
  return bytes;
}

/// A long sum of products would dwarf the bias and the addend, and hide a fault in either.
float second_input_scale(const Piece& piece) {
  const double terms = piece.is_attention() ? 1
                                            : flop_count(piece.node) / 2 /
                                                  static_cast<double>(piece.outputs[0].count());
  return terms > 1 ? std::ldexp(1.0F, -std::ilogb(terms) / 2) : 1;
}

/// Changes with every build.
std::string program_identity() {
  const Path program = "/proc/self/exe";
  return fmt::format("{} {}", file_size(program),
                     last_write_time(program).time_since_epoch().count());
}

class SelfCheck {
 public:
  SelfCheck(Device& device, std::size_t memory_limit, Waiter& waiter)
      : device_(device),
        memory_limit_(memory_limit),
        waiter_(waiter),
        identity_(program_identity()) {}

  /// At its own size where the memory allows, so that the very kernels of the job are run.
  void check(Piece piece) {
    const bool is_group = piece.is_group();
    const Device::Trusted& trusted = device_.trusted;
    if (!(is_group               ? trusted.groups
          : piece.is_attention() ? trusted.attention
                                 : trusted.epilogues)) {
      return;
    }
    if (!seen_.insert(piece.key()).second) return;
    std::optional<std::string> flaw = find_flaw(piece);
    while (!flaw && piece.shrink()) flaw = find_flaw(piece);
    if (!flaw) {
      return device_.add_notice("there is too little memory to check every fused operation.");
    }
    if (flaw->empty()) return;
    const std::string cause =
        fmt::format("the fused form of {} {}",
                    piece.node.layer.empty() ? "an operation" : in_quotes(piece.node.layer), *flaw);
    if (piece.is_attention()) return device_.distrust_attention(cause);
    is_group ? device_.distrust_groups(cause) : device_.distrust_epilogues(cause);
  }

  void finish() {
    cache_.trim();
    if (const auto notice = cache_.notice()) device_.add_notice(*notice);
  }

 private:
  /// The end of a sentence, or empty for a sound piece. Nothing, if it cannot run at this size.
  std::optional<std::string> find_flaw(const Piece& piece) {
    const std::string& fingerprint = device_.info().fingerprint;
    const std::string key =
        fmt::format("self-check {} {}\n{}", identity_, fingerprint, piece.key());
    std::optional<std::string> flaw = cache_.find(key);
    if (flaw) return flaw;
    try {
      flaw = compare(piece);
    } catch (const InputError&) {
      // The card's memory has run out, or the library has no algorithm for this size.
    } catch (const RunError& error) {
      // A kernel that faults ends this run in any case. The next one then does without it.
      flaw = fmt::format("cannot run: {}", error.what());
    }
    if (flaw && !fingerprint.empty()) cache_.keep(key, *flaw);
    return flaw;
  }

  std::optional<std::string> compare(const Piece& piece) {
    const ComparisonGraph comparison(piece);
    // A library may decline the epilogue of a piece that has been shrunk.
    for (const Node& node : comparison.graph.nodes()) {
      if (calls_library(node.operation) && !routine_for(comparison.graph, node, device_)) {
        return std::nullopt;
      }
    }
    Program program(comparison.graph, device_);
    std::size_t bytes = device_.info().scratch_bytes;
    for (const std::size_t part : program.plan().bytes.values) bytes += aligned(part);
    if (bytes > memory_limit_) return std::nullopt;
    const bool is_sound =
        agrees(piece, comparison, program, SeededSigns::mixed) &&
        (!piece.is_group() || agrees(piece, comparison, program, SeededSigns::positive));
    return is_sound ? "" : "disagrees with the unfused one.";
  }

  bool agrees(const Piece& piece, const ComparisonGraph& comparison, Program& program,
              SeededSigns signs) {
    PerRegion<Buffer> buffers;
    PerRegion<std::byte*> memory;
    const PerRegion<std::size_t>& bytes = program.plan().bytes;
    for (const Region region : {Region::arena, Region::input, Region::results}) {
      memory[region] = (buffers[region] = device_.allocate(bytes[region])).get();
    }
    // A result that is never written stays NaN.
    repeat(std::vector(std::min<std::size_t>(bytes[Region::input], 1U << 16U), std::byte{0xff}),
           memory[Region::input], bytes[Region::input]);
    for (std::size_t i = 0; i < piece.inputs.size(); ++i) {
      const bool is_mask = piece.node.epilogue.has_mask && i + 1 == piece.inputs.size();
      repeat(seeded_pattern(piece.inputs[i], is_mask ? SeededSigns::rectified : signs,
                            i == 1 ? second_input_scale(piece) : 1, i),
             memory[Region::input] + comparison.graph.location(comparison.inputs[i])->offset,
             piece.inputs[i].bytes());
    }
    program.run(memory, {});

    const Buffer counts = device_.allocate_pinned(bytes[Region::results]);
    device_.copy(counts.get(), memory[Region::results], bytes[Region::results], Stream::compute);
    const std::unique_ptr<Event> finished = device_.make_event();
    finished->record(Stream::compute);
    waiter_.wait("the device", [&] { return finished->done(); });
    for (std::size_t o = 0; o < comparison.tolerated_counts.size(); ++o) {
      float count = 0;
      std::memcpy(&count, counts.get() + o * kAlignment, sizeof count);
      if (std::isnan(count) || count > comparison.tolerated_counts[o]) return false;
    }
    return true;
  }

  /// The copy of pageable memory has read `pattern` when it returns.
  void repeat(const std::vector<std::byte>& pattern, std::byte* to, std::size_t bytes) {
    device_.copy(to, pattern.data(), pattern.size(), Stream::compute);
    for (std::size_t filled = pattern.size(); filled < bytes; filled *= 2) {
      device_.copy(to + filled, to, std::min(filled, bytes - filled), Stream::compute);
    }
  }

  Device& device_;
  std::size_t memory_limit_;
  Waiter& waiter_;
  std::string identity_;
  KernelCache cache_;
  std::set<std::string> seen_;
};

}  // namespace

void run_self_check(const std::vector<const Graph*>& graphs, Device& device,
                    std::size_t memory_limit, Waiter& waiter) {
  try {
    device.build_kernels();
  } catch (const RunError& error) {
    device.distrust_groups(error.what());
  }
  if (environment("TRAINER_SELF_CHECK") == "off") return;
  SelfCheck self_check(device, memory_limit, waiter);
  for (const Graph* graph : graphs) {
    for (const Node& node : graph->nodes()) {
      const bool is_fused = node.operation.is<FusedGroup, Attention>() || !node.epilogue.is_empty();
      if (is_fused && routine_for(*graph, node, device)) self_check.check(Piece(*graph, node));
    }
  }
  self_check.finish();
}

}  // namespace trainer
