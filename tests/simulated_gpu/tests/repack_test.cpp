// The kernel that packs weights, against the definition of a packing, on seeded shapes.

#include "kernels/cuda/repack.h"

#include <random>

#include "simulated_gpu/tests/card_test.h"

namespace simulated_gpu {
namespace {

using trainer::DataType;
using trainer::kernels::Packing;
using trainer::kernels::RepackedArray;
using trainer::kernels::RepackMode;

class RepackKernel : public CardTest, public ::testing::WithParamInterface<DataType> {
 public:
  /// Around the widths of a run and of a tile.
  Packing draw_packing() {
    constexpr std::array kSizes{1, 1, 3, 8, 13, 16, 64, 72};
    const auto size = [&] { return kSizes.at(random_() % kSizes.size()); };
    Packing p{static_cast<int>(1 + random_() % 4), size(), size()};
    p.first = random_() % 2 == 0 ? 0 : static_cast<int>(random_() % p.channels);
    p.count = p.first == 0 ? p.channels : static_cast<int>(1 + random_() % (p.channels - p.first));
    p.padded = random_() % 2 == 0 ? p.count : (p.count + 7) / 8 * 8;
    return p;
  }

  /// Whole numbers that every type holds.
  Floats draw_values(int count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(1 + random_() % 255);
    return values;
  }

  Floats read_packed(const RepackedArray& array) const {
    const Packing& p = array.packing;
    Floats values(static_cast<std::size_t>(p.filters) * p.rows * p.padded);
    Floats stored = read(static_cast<float*>(array.packed.data), values.size());
    const trainer::kernels::Values on_host{stored.data(), GetParam()};
    for (int i = 0; i < std::ssize(values); ++i) values[i] = on_host.get(i);
    return values;
  }

  void launch(RepackMode mode, const std::vector<RepackedArray>& arrays) const {
    ASSERT_EQ(launch_repack(stream, mode, arrays.data(), static_cast<int>(arrays.size())),
              cudaSuccess);
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(RepackKernel, PacksUnpacksAndAddsByTheDefinition) {
  std::vector<RepackedArray> arrays, ways_back;
  std::vector<Floats> plain;
  for (int a = 0; a < trainer::kernels::kMostRepackedArrays; ++a) {
    const Packing p = a == 1 ? Packing::flat(9001) : draw_packing();
    plain.push_back(draw_values(p.rows * p.channels * p.filters));
    arrays.push_back(
        {{on_device(plain[a])},
         {on_device(static_cast<std::size_t>(p.filters) * p.rows * p.padded), GetParam()},
         p});
    ways_back.push_back({{on_device(Floats(plain[a].size(), -1))}, arrays[a].packed, p});
  }
  launch(RepackMode::pack, arrays);
  launch(RepackMode::unpack, ways_back);
  launch(RepackMode::unpack_and_add, ways_back);

  for (std::size_t a = 0; a < arrays.size(); ++a) {
    const Packing& p = arrays[a].packing;
    Floats packed(static_cast<std::size_t>(p.filters) * p.rows * p.padded, 0);
    Floats twice(plain[a].size(), -1);
    for (int i = 0; i < std::ssize(twice); ++i) {
      const int channel = i / p.filters % p.channels - p.first;
      if (channel < 0 || channel >= p.count) continue;
      const int row = i / p.filters / p.channels;
      packed[(i % p.filters * p.rows + row) * p.padded + channel] = plain[a][i];
      twice[i] = 2 * plain[a][i];
    }
    EXPECT_EQ(read_packed(arrays[a]), packed) << a;
    EXPECT_EQ(read(static_cast<float*>(ways_back[a].plain.data), twice.size()), twice) << a;
  }
}

INSTANTIATE_TEST_SUITE_P(EachType, RepackKernel,
                         ::testing::Values(DataType::f32, DataType::bf16, DataType::f16));

}  // namespace
}  // namespace simulated_gpu
