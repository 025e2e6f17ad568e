// Data that a Python script serves. Its arrays lie in files, or in the script's shared memory. A
// loader's first batch does too, and stands for the rest in every look ahead.

#include <fmt/format.h>

#include "data/sources/arrays/plain_array.h"
#include "data/sources/script/loader.h"
#include "data/sources/sources.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

/// The first batch, and after it the samples of the running epoch.
class LoadedArray : public Array {
 public:
  /// The arrays before it take `earlier_bytes` for each sample of a block.
  LoadedArray(const PlainNumbers& first_batch, std::shared_ptr<ScriptLoader> loader,
              std::uint64_t earlier_bytes)
      : first_batch_(open_plain(first_batch)),
        first_count_(first_batch.shape[0]),
        format_(first_batch.format),
        shape_(without_batch(first_batch.shape)),
        loader_(std::move(loader)),
        earlier_bytes_(earlier_bytes) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    if (index < first_count_) return first_batch_->read(index, hint, sample);
    const std::int64_t position = index - first_count_;
    const auto block = loader_->block_of(position);
    thread_local std::vector<std::byte> stored;
    stored.resize(format_.bytes_of(shape_));
    block->file.read_at(block->count * earlier_bytes_ + (position - block->first) * stored.size(),
                        stored.data(), stored.size());
    format_.to_sample(stored.data(), shape_, sample);
  }

  /// It only names the sample in messages.
  Path file(std::int64_t index) const override {
    if (index < first_count_) return {};
    return fmt::format("{}: the epoch's sample {}", loader_->name(), index - first_count_);
  }

 private:
  std::unique_ptr<Array> first_batch_;
  std::int64_t first_count_;
  NumberFormat format_;
  Shape shape_;
  std::shared_ptr<ScriptLoader> loader_;
  std::uint64_t earlier_bytes_;
};

PlainNumbers numbers_of(const Config& array) {
  const auto file = std::make_shared<const DataFile>(array.at("file").string());
  PlainNumbers numbers{StoredBytes::of(file, array.at("offset").integer(0, INT64_MAX)),
                       {static_cast<NumberFormat::Kind>(array.at("kind").choice({"u", "i", "f"})),
                        std::size_t{1} << array.at("bytes").choice({"1", "2", "4", "8"})}};
  for (const Config& size : array.at("shape").items) numbers.shape.push_back(size.integer(1));
  return numbers;
}

}  // namespace

bool is_script_address(std::string_view head) { return head.starts_with(R"({"script":)"); }

Source open_script(const Path& address) {
  auto connection = std::make_unique<ScriptConnection>(read_yaml(address).at("script").string());
  const Config described = connection->ask("{}");
  Source source{.path = described.at("name").string(), .is_from_script = true};
  if (described.find("samples")) {
    source.loader = std::make_shared<ScriptLoader>(std::move(connection), described);
  }
  std::uint64_t earlier_bytes = 0;
  for (const Config& array : described.at("arrays").items) {
    const PlainNumbers numbers = numbers_of(array);
    const auto open = [=, loader = source.loader]() -> std::unique_ptr<Array> {
      if (!loader) return open_plain(numbers);
      return std::make_unique<LoadedArray>(numbers, loader, earlier_bytes);
    };
    earlier_bytes += numbers.format.bytes_of(without_batch(numbers.shape));
    const std::string& name = array.at("name").string();
    source.arrays.push_back({name, numbers.shape, open});
    const std::array roles{&source.inputs, &source.targets, &source.weights};
    roles.at(array.at("role").choice({"input", "target", "weight"}))->push_back(name);
  }
  return source;
}

}  // namespace trainer
