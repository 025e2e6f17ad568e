#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"
#include "job/readers.h"

namespace trainer {
namespace {

bool says_off(const Config& value) { return value.text == "off" || value.text == "false"; }

Use read_use(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  if (!value || value->text == "auto") return Use::if_needed;
  if (says_off(*value)) return Use::never;
  if (value->text != "on" && value->text != "true") value->refuse("auto, on or off");
  return Use::always;
}

std::vector<std::size_t> read_limits(const Config& value) {
  std::vector<std::size_t> limits;
  for (const std::string& text : value.names()) {
    const std::optional<std::uint64_t> bytes = parse_bytes(text);
    if (!bytes || *bytes == 0) {
      value.refuse("a size, or one for each rank", "Write it like 8GiB, or 160MiB,400MiB.");
    }
    limits.push_back(*bytes);
  }
  return limits;
}

void read_batch_split(const Config& value, MemorySettings& memory) {
  using enum MemorySettings::SplitBy;
  memory.split_by = value.text == "auto" ? measured : (value.text == "equal" ? equal : given);
  if (memory.split_by != given) return;
  for (const std::string& text : value.names()) {
    memory.given_split.push_back(parse_number(text).value_or(-1));
  }
  const auto is_sound = [](double local_batch) {
    return local_batch == 0 || (local_batch >= 1e-6 && local_batch <= 1e9);
  };
  if (memory.given_split.empty() || !std::ranges::all_of(memory.given_split, is_sound) ||
      std::ranges::max(memory.given_split) == 0) {
    value.refuse("auto, equal, or a number for each rank", "Write it like 3,2.");
  }
}

void read_batch_norm(const Config& settings, const Job& job, MemorySettings& memory) {
  const Config* scope = settings.find("batch-norm");
  memory.batch_norm.is_local = scope && scope->choice({"sync", "local"}) == 1;
  const Config* group = settings.find("batch-norm-group");
  if (!group) return;
  if (scope && !memory.batch_norm.is_local) {
    scope->refuse("local, or left out, beside --batch-norm-group");
  }
  memory.batch_norm = {true, group->integer(1)};
  if (job.model.has_batch_statistics() && job.objective->couples_samples()) {
    group->refuse("left out", "The loss or a metric needs the whole batch at once.");
  }
}

void read_micro_batch(const Config& value, const Job& job, MemorySettings& memory) {
  memory.allows_micro_batches = !says_off(value);
  if (value.text == "auto" || says_off(value)) return;
  if (!parse_integer(value.text)) value.refuse("auto, off or a number of samples");
  memory.micro_batch = value.integer(1);
  if (job.model.has_batch_statistics()) {
    value.refuse("auto or off for a model with batch norm, whose result it would change",
                 "To accept that change, pass --batch-norm-group " + value.text + " in its place.");
  }
  if (job.objective->couples_samples()) {
    value.refuse("auto or off", "The loss or a metric needs the whole batch at once.");
  }
}

}  // namespace

MemorySettings read_memory(const Config& settings, const Job& job) {
  MemorySettings memory{.savings = {read_use(settings, "small-workspaces"),
                                    read_use(settings, "recompute"), read_use(settings, "offload")},
                        .sharding = read_use(settings, "shard-optimizer")};
  if (const Config* limits = settings.find("memory-limit")) memory.limits = read_limits(*limits);
  if (const Config* local_batches = settings.find("shares")) {
    read_batch_split(*local_batches, memory);
  }
  if (!job.objective) return memory;
  read_batch_norm(settings, job, memory);
  if (const Config* size = settings.find("micro-batch")) read_micro_batch(*size, job, memory);
  return memory;
}

}  // namespace trainer
