// No command costs the user a file: neither one of their own, nor an input.

#include <hdf5.h>

#include <array>

#include "formats/array_writer.h"
#include "formats/manifest.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

namespace fs = std::filesystem;

class KeptFiles : public RunTest {
 public:
  void SetUp() override { write_small_job(9); }

  void train(const Names& flags = {}) const {
    run(kNoLauncher, Names{"job.yaml", "--out", "run"} + flags);
  }

  void write_npy(const std::string& name, const Tensor& tensor) const {
    fs::create_directories(path(name).parent_path());
    const auto writer = ArrayWriter::create(path(name), ".npy", {{"", tensor.shape}});
    writer->append(0, tensor.values.data(), tensor.shape[0]);
    writer->finish();
  }

  /// The command is refused with these words, and the file stays as it is.
  void expect_kept(const std::string& file, const Names& command, const Names& words) const {
    SCOPED_TRACE(join(command, " "));
    const std::string before = read(file);
    EXPECT_TRUE(is_refused(start(kNoLauncher, command), words));
    EXPECT_TRUE(has(file) && read(file) == before);
  }

  const Names predict{"predict", "--model", "run/best.h5", "--data", "data.h5", "--out"};
  const Names resume{"job.yaml", "--out", "run", "--resume", "--epochs", "2"};
  const Names overwrite{"--overwrite"}, an_input{"is one of the inputs"};
};

TEST_F(KeptFiles, APackBesideItsArraysIsNotReadWithThem) {
  write_npy("arrays/x.npy", random_tensor({20, 3}, 1));
  write_npy("arrays/y.npy", random_tensor({20, 1}, 2));
  const Names pack{"pack", "--data", "arrays", "--out", "arrays/p.h5"};
  run(kNoLauncher, pack);
  EXPECT_THAT(start(kNoLauncher, pack).err, ::testing::HasSubstr(": 20 samples"));
}

TEST_F(KeptFiles, OnlyAnUnchangedResultOfTheSameKindIsReplacedUnasked) {
  train();
  const Names exporting{"export", "--model", "run/best.h5", "--out"};
  for (const Names& command :
       {predict + Names{"p.npy"}, predict + Names{"p.h5"}, predict + Names{"new/p.csv"},
        exporting + Names{"m.keras"}, exporting + Names{"m.h5"}, exporting + Names{"m.onnx"},
        exporting + Names{"m.safetensors"}, Names{"pack", "--data", "data.h5", "--out", "d.h5"}}) {
    const std::string& file = command.back();
    run(kNoLauncher, command);
    run(kNoLauncher, command);
    // With its form, its size and its time kept, as an editor of single values might leave it.
    const auto time = fs::last_write_time(path(file));
    std::string changed = read(file);
    changed[changed.size() - 2] ^= 1;
    fs::last_write_time(write(file, changed), time);
    expect_kept(file, command, {file, "has changed", "--overwrite"});
    run(kNoLauncher, command + overwrite);
    EXPECT_TRUE(read(file) != changed);
  }
  for (const std::string other : {"m.h5", "d.h5", "run/last.h5", "run/history.csv"}) {
    expect_kept(other, predict + Names{other}, {"does not hold predictions"});
  }
  fs::copy(path("p.npy"), path("copy.npy"));
  expect_kept("copy.npy", predict + Names{"copy.npy"}, {"--overwrite"});
}

TEST_F(KeptFiles, NoSpellingOfAnInputIsReplaced) {
  train();
  fs::create_symlink("data.h5", path("soft.h5"));
  fs::create_hard_link(path("data.h5"), path("hard.h5"));
  fs::create_directory_symlink(".", path("here"));
  for (const std::string out :
       {"data.h5", "soft.h5", "hard.h5", "here/data.h5", "new/../data.h5"}) {
    expect_kept("data.h5", predict + Names{out} + overwrite, an_input);
    expect_kept("data.h5", {"pack", "--data", "soft.h5", "--overwrite", "--out", out}, an_input);
  }
  expect_kept("run/best.h5", predict + Names{"run/best.h5"} + overwrite, an_input);

  run(kNoLauncher, {"export", "--model", "run/best.h5", "--out", "m.h5"});
  for (const std::string out : {"m.h5", "run/last.h5"}) {
    expect_kept(
        out,
        Names{"export", "--model", "m.h5", "--weights", "run/last.h5", "--out", out} + overwrite,
        an_input);
  }
}

TEST_F(KeptFiles, AFileBehindAnHdf5LinkIsAnInput) {
  train();
  write_hdf5("part.h5", {{"x", random_tensor({4, 6, 6, 2}, 1)}});
  const std::array<hsize_t, 4> sizes{4, 6, 6, 2};
  const hid_t file = H5Fcreate(path("whole.h5").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t space = H5Screate_simple(4, sizes.data(), nullptr);
  const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_virtual(layout, space, "part.h5", "x", space);
  H5Dclose(H5Dcreate2(file, "x", H5T_IEEE_F32LE, space, H5P_DEFAULT, layout, H5P_DEFAULT));
  H5Lcreate_external("data.h5", "y", file, "more", H5P_DEFAULT, H5P_DEFAULT);
  H5Fclose(file);
  for (const std::string out : {"part.h5", "data.h5"}) {
    expect_kept(out, predict + Names{out, "--data", "whole.h5"} + overwrite, an_input);
  }
}

TEST_F(KeptFiles, AnOnnxModelsExternalWeightsAreAnInput) {
  for (const std::string name : {"lstm_dynamo.onnx", "lstm_dynamo.onnx.data"}) {
    write(name, read(source_file("tests/reference/onnx_files/" + name)));
  }
  fs::create_hard_link(path("lstm_dynamo.onnx.data"), path("w.safetensors"));
  expect_kept("w.safetensors",
              {"export", "--model", "lstm_dynamo.onnx", "--out", "w.safetensors", "--overwrite"},
              an_input);
}

TEST_F(KeptFiles, ADataFolderTakesResultsButGivesUpNoFile) {
  train();
  write_npy("arrays/x.npy", random_tensor({9, 6, 6, 2}, 1));
  write_npy("targets.npy", random_tensor({9, 3}, 2));
  fs::create_symlink("../targets.npy", path("arrays/y.npy"));
  const Names on_arrays{"predict", "--model", "run/best.h5", "--data", "arrays", "--out"};
  expect_kept("targets.npy", on_arrays + Names{"arrays/y.npy"}, an_input);
  expect_kept("targets.npy", on_arrays + Names{"targets.npy"} + overwrite, an_input);
  run(kNoLauncher, on_arrays + Names{"arrays/p.npy"});
  run(kNoLauncher, on_arrays + Names{"arrays/p.npy"});

  // Predictions from other data have become part of this.
  run(kNoLauncher, predict + Names{"arrays/q.npy"});
  expect_kept("arrays/q.npy", on_arrays + Names{"arrays/q.npy"} + overwrite, an_input);
}

TEST_F(KeptFiles, NoMaskIsWrittenWhereOneWasRedrawnOrIsAnImage) {
  const std::string picture = read(source_file("examples/shapes/scenes/01.png"));
  write("photos/a.png", picture);
  write("photos/b.png", picture);
  write("net.yaml", "[{Input: {shape: [8, 8, 3]}}, {Dense: {units: 1, activation: sigmoid}}]");
  run(kNoLauncher, {"export", "--model", "net.yaml", "--out", "net.keras"});
  const Names masks{"predict", "--model", "net.keras", "--data", "photos", "--out", "masks"};
  run(kNoLauncher, masks);
  run(kNoLauncher, masks);
  fs::remove(path("masks/a.png"));
  write("masks/b.png", picture);
  expect_kept("masks/b.png", masks, {"masks/b.png", "has changed"});
  EXPECT_FALSE(has("masks/a.png"));

  write("list.csv", "image\nphotos/a.png\nphotos/b.png\n");
  fs::create_hard_link(path("photos/a.png"), path("masks/a.png"));
  expect_kept("masks/a.png", masks + overwrite, an_input);
  expect_kept("masks/a.png", masks + overwrite + Names{"--data", "list.csv"}, an_input);
  expect_kept("photos/b.png",
              Names{"pack", "--data", "list.csv", "--out", "photos/b.png"} + overwrite,
              {"one of the inputs"});
}

TEST_F(KeptFiles, AResumeLeavesAFolderWithoutARunAlone) {
  for (const std::string name : {"best.keras", "best.keras.h5", "history.csv", "report.html",
                                 "summary.json", "trace.json", "train.log", "best.h5", ".lock"}) {
    fs::remove_all(path("run"));
    write("run/" + name, "mine");
    expect_kept("run/" + name, resume, {name});
    EXPECT_FALSE(has("run/job.yaml"));
  }
  write("mine/report.html", "mine");
  expect_kept("mine/report.html", resume + Names{"--out", "new/../mine"}, {"report.html"});
  train({"--out", "mine", "--overwrite"});
  EXPECT_THAT(read("mine/report.html"), HasSubstr("<html"));
}

TEST_F(KeptFiles, ARunNeverDeletesItsInputs) {
  fs::create_directory(path("run"));
  run(kNoLauncher, {"export", "--model", "job.yaml", "--out", "run/best.keras"});
  write_hdf5("run/last.h5",
             {{"x", random_tensor({8, 6, 6, 2}, 7)}, {"y", random_labels({8}, 3, 8)}});
  fs::create_symlink("run/last.h5", path("link.h5"));
  const Names afresh{"job.yaml", "--out", "run", "--overwrite"};
  expect_kept("run/best.keras", afresh + Names{"--model", "run/best.keras"}, an_input);
  expect_kept("run/last.h5", afresh + Names{"--data", "link.h5"}, an_input);
  expect_kept("run/last.h5", afresh + Names{"--validation", "run"}, an_input);
  write("run/report.html", read("job.yaml"));
  expect_kept("run/report.html",
              {"run/report.html", "--data", "data.h5", "--out", "run", "--overwrite"}, an_input);
}

TEST_F(KeptFiles, WhatWasChangedInARunOutlastsItsResume) {
  train();
  expect_kept("run/best.h5", resume + Names{"--weights", "run/best.h5"}, an_input);
  const std::string history = read("run/history.csv");
  write("run/history.csv", history + "# The first try.\n");
  expect_kept("run/history.csv", resume, {"history.csv", "Move it"});
  fs::rename(path("run/history.csv"), path("history.csv"));

  const std::string edited = read("run/job.yaml") + "# Let it run longer.\n";
  write("run/job.yaml", edited);
  EXPECT_THAT(run(kNoLauncher, {"--out", "run", "--resume", "--epochs", "2"}).err,
              HasSubstr("stays as it is"));
  EXPECT_EQ(read("run/job.yaml"), edited);
  EXPECT_THAT(read("run/history.csv"), ::testing::StartsWith(history + "2,"));
}

TEST_F(KeptFiles, ARunResumesWithoutItsManifestAndThenAgain) {
  run(kNoLauncher, {"export", "--model", "job.yaml", "--out", "start.keras"});
  const Names from_keras{"--model", "start.keras"};
  train(from_keras + Names{"--trace"});
  fs::remove(path("run") / Manifest::kName);
  ASSERT_TRUE(has("run/best.keras") && has("run/trace.json"));
  run(kNoLauncher, resume + from_keras);
  run(kNoLauncher, resume + from_keras + Names{"--epochs", "3"});
  EXPECT_EQ(read_column("run/history.csv", "epoch").size(), 3U);
}

}  // namespace
}  // namespace trainer::testing
