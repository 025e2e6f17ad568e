// Array files that lack values, change during a run, or come in their hundreds.

#include <fmt/format.h>
#include <hdf5.h>

#include <numeric>
#include <thread>

#include "formats/hdf5/file.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;

/// All arrays here are named x, and have three values a sample, which count on from `first`.
class ArrayFiles : public SourceTest {
 public:
  static std::vector<float> counting(std::int64_t rows, std::int64_t first = 0) {
    std::vector<float> numbers(3 * rows);
    std::iota(numbers.begin(), numbers.end(), static_cast<float>(3 * first));
    return numbers;
  }

  struct Rows {
    hsize_t first, count, stride = 1;
  };
  static Hdf5Handle space(hsize_t rows, const std::optional<Rows>& selected = std::nullopt) {
    const std::array<hsize_t, 2> size{rows, 3}, endless{H5S_UNLIMITED, 3}, block{1, 3};
    const bool is_endless = selected && selected->count == H5S_UNLIMITED;
    Hdf5Handle made(H5Screate_simple(2, size.data(), is_endless ? endless.data() : nullptr));
    if (!selected) return made;
    const std::array<hsize_t, 2> start{selected->first, 0}, stride{selected->stride, 3},
        count{selected->count, 1};
    H5Sselect_hyperslab(made, H5S_SELECT_SET, start.data(), stride.data(), count.data(),
                        block.data());
    return made;
  }

  /// Of its `rows`, only `written` get their values.
  void save(const std::string& name, hsize_t rows, hsize_t written, std::int64_t first,
            const std::function<void(hid_t)>& choose_storage, const char* array = "x") const {
    std::filesystem::create_directories(path(name).parent_path());
    const Hdf5Handle file(H5Fcreate(path(name).c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    choose_storage(creation);
    const Hdf5Handle x(
        H5Dcreate2(file, array, H5T_IEEE_F32LE, space(rows), H5P_DEFAULT, creation, H5P_DEFAULT));
    ASSERT_GE(x, 0);
    if (written == 0) return;
    H5Dwrite(x, H5T_NATIVE_FLOAT, space(written), space(rows, Rows{0, written}), H5P_DEFAULT,
             counting(static_cast<std::int64_t>(written), first).data());
  }
  static void contiguous(hid_t /*creation*/) {}
  static void gzip(hid_t creation) {
    H5Pset_chunk(creation, 2, std::array<hsize_t, 2>{2, 2}.data());
    H5Pset_deflate(creation, 1);
  }

  struct Mapped {
    std::string file;
    Rows here;
    std::optional<Rows> there;
  };
  void save_virtual(const std::string& name, hsize_t rows, const std::vector<Mapped>& all) const {
    save(name, rows, 0, 0, [&](hid_t creation) {
      for (const Mapped& one : all) {
        H5Pset_virtual(creation, space(rows, one.here), one.file.c_str(), "x",
                       space(one.there ? 100 : one.here.count, one.there));
      }
    });
  }

  static std::string npy_of(std::int64_t rows, std::int64_t first, const char* order = "False") {
    const std::string header =
        fmt::format("{{'descr': '<f4', 'fortran_order': {}, 'shape': ({}, 3)}}\n", order, rows);
    return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
           std::string(reinterpret_cast<const char*>(counting(rows, first).data()), 12 * rows);
  }

  using Saver = std::function<void(const std::string& name, std::int64_t rows, std::int64_t first)>;
  std::vector<std::pair<std::string, Saver>> formats() const {
    const auto hdf5 = [this](void (*storage)(hid_t)) {
      return [this, storage](const std::string& name, auto rows, auto first) {
        save(name, rows, rows, first, storage);
      };
    };
    const auto npz = [this](bool deflated) {
      return [this, deflated](const std::string& name, auto rows, auto first) {
        write_zip(write(name, ""), {{"x.npy", npy_of(rows, first), deflated}});
      };
    };
    return {{"plain.npy", [this](const std::string& name, auto rows,
                                 auto first) { write(name, npy_of(rows, first)); }},
            {"stored.npz", npz(false)},
            {"deflated.npz", npz(true)},
            {"contiguous.h5", hdf5(contiguous)},
            {"gzip.h5", hdf5(gzip)}};
  }

  /// As if it had been written a while ago.
  void backdate(const std::string& name) const {
    std::filesystem::last_write_time(
        path(name), std::filesystem::last_write_time(path(name)) - std::chrono::hours(1));
  }

  static std::string stop_for(const Array& array, std::int64_t index) {
    try {
      Sample sample;
      array.read(index, {}, sample);
      return "";
    } catch (const InputError&) {
      return "it passes for a bad sample";
    } catch (const Error& error) {
      return error.what();
    }
  }

  Names job(const std::string& data) const {
    write("job.yaml", "model: [Input: {shape: [3]}, Dense: {units: 3}]\nloss: mse\n");
    return {"job.yaml",    "--data", data,        "--inputs", "x",     "--targets", "x",
            "--cache-dir", "cache",  "--threads", "1",        "--out", "run",       "--overwrite"};
  }
};

TEST_F(ArrayFiles, AWholeVirtualArrayIsReadHoweverItIsMapped) {
  save("a.h5", 4, 4, 0, contiguous);
  save("parts/b.h5", 8, 6, 2, gzip);
  save_virtual("joined.h5", 8, {{"parts/b.h5", {4, 4}, Rows{2, 4}}, {"/moved/a.h5", {0, 4}}});
  EXPECT_EQ(values("joined.h5"), counting(8));
  save_virtual("nested.h5", 8, {{"joined.h5", {0, 8}}});
  EXPECT_EQ(values("nested.h5"), counting(8));
  save_virtual("woven.h5", 4,
               {{"a.h5", {0, 2, 2}, Rows{0, 2, 2}}, {"a.h5", {1, 2, 2}, Rows{1, 2, 2}}});
  // A source that is open twice, once for another array, is no missing one.
  const Hdf5File also_open = Hdf5File::open(path("a.h5"));
  EXPECT_EQ(values("woven.h5"), counting(4));
  run(kNoLauncher, job("woven.h5"));
}

TEST_F(ArrayFiles, AVirtualArrayThatWouldReadAsZerosIsRefused) {
  save("a.h5", 4, 4, 0, contiguous);
  save_virtual("v.h5", 8, {{"a.h5", {0, 4}}, {"b.h5", {4, 4}}});
  EXPECT_THAT(refusal_for("v.h5"), HasSubstr("b.h5, which is missing"));
  save("b.h5", 4, 4, 4, contiguous, "other");
  EXPECT_THAT(refusal_for("v.h5"), HasSubstr("b.h5, which has no 'x'"));
  save("b.h5", 3, 3, 4, contiguous);
  EXPECT_THAT(refusal_for("v.h5"), AllOf(HasSubstr("b.h5"), HasSubstr("shape (3, 3)")));
  save("b.h5", 4, 2, 4, gzip);
  EXPECT_THAT(refusal_for("v.h5"), AllOf(HasSubstr("b.h5"), HasSubstr("written to its sample 2")));
  save("b.h5", 4, 4, 4, gzip);
  EXPECT_EQ(values("v.h5"), counting(8));

  save_virtual("beyond.h5", 4, {{"a.h5", {0, 4}, Rows{1, 4}}});
  EXPECT_THAT(refusal_for("beyond.h5"), HasSubstr("is not what was mapped"));
  save_virtual("slipped.h5", 8, {{"a.h5", {0, 4}}, {"b.h5", {3, 4}}});
  EXPECT_THAT(refusal_for("slipped.h5"), HasSubstr("do not fill its sample 7"));
  save_virtual("one.h5", 4, {{"other.h5", {0, 4}}});
  save_virtual("other.h5", 4, {{"one.h5", {0, 4}}});
  save_virtual("self.h5", 4, {{"self.h5", {0, 4}}});
  save_virtual("dot.h5", 4, {{".", {0, 4}}});
  for (const char* name : {"one.h5", "self.h5", "dot.h5"}) {
    EXPECT_TRUE(is_refused(start(kNoLauncher, job(name)), {".h5", "in a circle"}));
  }
}

TEST_F(ArrayFiles, SamplesThatWereNeverWrittenAreRefusedUnlessAFillValueWasChosen) {
  save("a.h5", 6, 0, 0, contiguous);
  EXPECT_THAT(refusal_for("a.h5"), HasSubstr("written to its sample 0"));
  save("a.h5", 6, 4, 0, gzip);
  EXPECT_THAT(refusal_for("a.h5"), AllOf(HasSubstr("its sample 4"), HasSubstr("fillvalue=0")));
  save("a.h5", 6, 4, 0, [](hid_t creation) {
    gzip(creation);
    const float zero = 0;
    H5Pset_fill_value(creation, H5T_NATIVE_FLOAT, &zero);
  });
  std::vector<float> expected = counting(4);
  expected.resize(18);
  EXPECT_EQ(values("a.h5"), expected);
}

TEST_F(ArrayFiles, RawFilesAndLinksMustBeThereAndWhole) {
  save("raw.h5", 4, 0, 0, [](hid_t creation) { H5Pset_external(creation, "values.raw", 0, 48); });
  EXPECT_THAT(refusal_for("raw.h5"), HasSubstr("values.raw, which is missing"));
  const std::string raw = npy_of(4, 0).substr(npy_of(4, 0).size() - 48);
  write("values.raw", raw.substr(0, 40));
  EXPECT_THAT(refusal_for("raw.h5"), HasSubstr("values.raw, which is cut short"));
  write("values.raw", raw);
  const std::unique_ptr<Array> also_open = open("raw.h5").find("x")->open();
  EXPECT_EQ(values("raw.h5"), counting(4));

  save("set/0.h5", 2, 2, 0, contiguous);
  H5Lcreate_external("../far.h5", "x", Hdf5File::create(path("set/1.h5")).handle(), "x",
                     H5P_DEFAULT, H5P_DEFAULT);
  EXPECT_THAT(refusal_for("set"), AllOf(HasSubstr("1.h5"), HasSubstr("broken link")));
  save("far.h5", 2, 2, 2, gzip);
  EXPECT_EQ(values("set"), counting(4));
}

TEST_F(ArrayFiles, AFileThatIsSavedAgainStopsTheRunAndIsNamed) {
  const auto overwrite = [&](const std::string& name) { write(name, read("new")); };
  const auto cut_short = [&](const std::string& name) {
    std::filesystem::resize_file(path(name), 9);
  };
  const auto replace = [&](const std::string& name) { replace_file(path(name), read("new")); };
  const std::vector<std::function<void(const std::string&)>> changes{overwrite, cut_short, replace};
  std::vector<std::pair<std::string, std::unique_ptr<Array>>> changed;
  for (const auto& [extension, saver] : formats()) {
    saver("new", 4, 7);
    for (const auto& change : changes) {
      const std::string name = std::to_string(changed.size()) + extension;
      saver(name, 4, 0);
      backdate(name);
      changed.emplace_back(name, open(name).find("x")->open());
      std::filesystem::permissions(path(name), std::filesystem::perms::owner_all);
      EXPECT_EQ(stop_for(*changed.back().second, 0), "") << name;
      change(name);
    }
  }
  // A copy cannot be garbled, so its original is looked at only ten times a second.
  std::this_thread::sleep_for(std::chrono::milliseconds(101));
  for (const auto& [name, array] : changed) {
    EXPECT_THAT(stop_for(*array, 3), HasSubstr(name + " has changed"));
  }
}

TEST_F(ArrayFiles, SoDoTheSourcesOfAVirtualArrayAndPacks) {
  save("a.h5", 4, 4, 0, contiguous);
  save_virtual("woven.h5", 4, {{"a.h5", {0, 2, 2}, Rows{0, 2}}, {"a.h5", {1, 2, 2}, Rows{2, 2}}});
  save_virtual("joined.h5", 4, {{"a.h5", {0, 4}}});
  run(kNoLauncher, {"pack", "--data", "a.h5", "--out", "pack.h5"});
  for (const auto& [opened, file] :
       {std::pair{"woven.h5", "a.h5"}, {"joined.h5", "a.h5"}, {"pack.h5", "pack.h5"}}) {
    backdate(file);
    const std::unique_ptr<Array> array = open(opened).find("x")->open();
    write(file, read(file));
    EXPECT_THAT(stop_for(*array, 1), HasSubstr(std::string(file) + " has changed"));
  }
}

TEST_F(ArrayFiles, MoreShardsThanMayBeOpenAtOnceGiveTheSameWeights) {
  constexpr int kShards = 90;
  const auto weights_from = [&](const std::string& data, const Names& flags = {}) {
    const Outcome outcome =
        run_process(Names{"sh", "-c", "ulimit -n 64 && exec \"$@\"", "sh", trainer_program()} +
                        job(data) + flags,
                    folder(), variables);
    EXPECT_EQ(outcome.code, 0) << data << outcome.err;
    return read_weights("run/last.h5");
  };
  write("all.npy", npy_of(2 * kShards, 0));
  const std::vector<float> expected = weights_from("all.npy");
  std::vector<Mapped> mappings;
  for (const auto& [extension, saver] : formats()) {
    for (hsize_t i = 0; i < kShards; ++i) {
      const std::string name =
          fmt::format("{}/{}{}", extension, i, Path(extension).extension().string());
      saver(name, 2, 2 * static_cast<std::int64_t>(i));
      if (extension == "contiguous.h5") mappings.push_back({name, {2 * i, 2}});
    }
    EXPECT_EQ(weights_from(extension), expected) << extension;
  }
  save_virtual("virtual.h5", 2 * kShards, mappings);
  EXPECT_EQ(weights_from("virtual.h5"), expected);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path("cache")), {}), 2)
      << "one file of copies, and a lock";
}

TEST_F(ArrayFiles, DeepGroupsAreRefusedByALimitAndScansCanBeStopped) {
  std::string name = "x";
  for (int depth = 0; depth < Hdf5File::kMaxGroupDepth; ++depth) name.insert(0, "g/");
  write_hdf5("deep.h5", {{name, {{1, 3}, counting(1)}}});
  EXPECT_EQ(values("deep.h5", name), counting(1));
  write_hdf5("deeper.h5", {{"g/" + name, {{1, 3}, counting(1)}}});
  EXPECT_THAT(refusal_for("deeper.h5"), HasSubstr("more than 100 deep"));

  options.progress = [](auto, auto) { throw InputError("stopped", ""); };
  EXPECT_THAT(refusal_for("deep.h5"), HasSubstr("stopped"));
}

}  // namespace
}  // namespace trainer::testing
