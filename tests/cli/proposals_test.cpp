// A refusal of a layout proposes flags. They are pasted into a shell here, as a user would.

#include "support/detector_job.h"
#include "support/layout_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

class Proposed : public LayoutTest {
 public:
  Proposed() { segment(1); }

  void segment(int channels, const char* loss = "binary_crossentropy") const {
    write_job(channels, "Conv2D: {filters: 1, kernel_size: 1, activation: sigmoid}", loss);
  }
  void classify() const {
    write_job(1, "Flatten, Dense: {units: 4, activation: softmax}",
              "sparse_categorical_crossentropy");
  }

  Outcome shell(const std::string& arguments) const {
    return run_process({"sh", "-c", shell_word(trainer_program()) + " " + arguments}, folder(),
                       variables);
  }
  Outcome train(const std::string& flags = "") const {
    return shell("job.yaml --out run --overwrite " + flags);
  }

  /// Sees each proposal train on that many samples, and gives them.
  Names follow(int samples, const std::string& flags = "") const {
    const Outcome refusal = train(flags);
    EXPECT_TRUE(is_refused(refusal, {}));
    Names lines = proposals_in(refusal.err);
    for (const std::string& line : lines) {
      const Outcome outcome = train(join({flags, line}, " "));
      EXPECT_EQ(outcome.code, 0) << line << "\n" << outcome.err;
      EXPECT_THAT(outcome.out + outcome.err,
                  HasSubstr(fmt::format("Training data: {} samples", samples)))
          << line;
    }
    return lines;
  }

 private:
  void write_job(int channels, const char* layers, const char* loss) const {
    write("job.yaml", fmt::format("model: [Input: {{shape: [8, 8, {}]}}, {}]\nloss: {}\ndata: set\n"
                                  "rescale: 1/255\nepochs: 1\n",
                                  channels, layers, loss));
  }
};

struct KnownLayout {
  const char* name;
  int channels;
  Names photos, masks;
  int samples;
  Names proposals;  ///< Each is the inputs, a space, and the targets.
};

class ProposedForMasks : public Proposed, public ::testing::WithParamInterface<KnownLayout> {};

TEST_P(ProposedForMasks, TrainsOnAllSamples) {
  const KnownLayout& layout = GetParam();
  segment(layout.channels);
  lay_out("set", layout.photos, layout.masks);
  Names expected;
  for (const std::string& both : layout.proposals) {
    const Names patterns = split(both, ' ');
    expected.push_back(fmt::format("--inputs '{}' --targets '{}'", patterns[0], patterns[1]));
  }
  EXPECT_EQ(follow(layout.samples), expected);
}

// clang-format off
INSTANTIATE_TEST_SUITE_P(Layouts, ProposedForMasks, ::testing::Values(
    KnownLayout{"CamVid", 1, {"train/s#.png", "val/v#.png"}, {"trainannot/s#.png", "valannot/v#.png"}, 3,
                {"train/{id}.png trainannot/{id}.png"}},
    KnownLayout{"DeepGlobe", 1, {"train/#_sat.jpg", "test/9#_sat.jpg"}, {"train/#_mask.png"}, 3,
                {"train/{id}_sat.jpg train/{id}_mask.png"}},
    KnownLayout{"Cityscapes", 1,
                {"leftImg8bit/train/ulm/ulm_#_19_leftImg8bit.png", "leftImg8bit/train/jena/jena_#_19_leftImg8bit.png"},
                {"gtFine/train/ulm/ulm_#_19_gtFine_labelIds.png", "gtFine/train/jena/jena_#_19_gtFine_labelIds.png",
                 "gtFine/train/ulm/ulm_#_19_gtFine_instanceIds.png", "gtFine/train/jena/jena_#_19_gtFine_instanceIds.png"}, 6,
                {"leftImg8bit/train/*/{id}_leftImg8bit.png gtFine/train/*/{id}_gtFine_labelIds.png"}},
    KnownLayout{"Nuclei", 1, {"e#f/images/e#f.png"}, {"e#f/masks/a4#c.png", "e#f/masks/#5bd.png"}, 3,
                {"{id}/images/{id}.png {id}/masks/*.png"}},
    KnownLayout{"Drive", 1, {"images/2#_training.tif"}, {"1st_manual/2#_manual1.gif", "mask/2#_training_mask.gif"}, 3,
                {"images/{id}_training.tif 1st_manual/{id}_manual1.gif", "images/{id}_training.tif mask/{id}_training_mask.gif"}},
    KnownLayout{"BraTS", 2, {"HGG/B_#/B_#_t1.png", "HGG/B_#/B_#_t2.png", "LGG/C_#/C_#_t1.png", "LGG/C_#/C_#_t2.png"},
                {"HGG/B_#/B_#_seg.png", "LGG/C_#/C_#_seg.png"}, 6,
                {"*/{id}/{id}_t1.png,*/{id}/{id}_t2.png */{id}/{id}_seg.png"}},
    KnownLayout{"KiTS", 1, {"case_#/imaging.png"}, {"case_#/segmentation.png"}, 3,
                {"{id}/imaging.png {id}/segmentation.png"}},
    KnownLayout{"Ade20k", 1, {"training/a/abbey/ADE_train_1#.jpg", "training/b/bar/indoor/ADE_train_2#.jpg"},
                {"training/a/abbey/ADE_train_1#_lab.png", "training/b/bar/indoor/ADE_train_2#_lab.png"}, 6,
                {"training/*/{id}.jpg training/*/{id}_lab.png"}},
    KnownLayout{"OxfordPets", 1, {"images/pug_#.jpg", "images/Maine_Coon_#.jpg"},
                {"annotations/trimaps/pug_#.png", "annotations/trimaps/Maine_Coon_#.png"}, 6,
                {"images/{id}.jpg annotations/trimaps/{id}.png"}},
    KnownLayout{"LevirCd", 2, {"train/A/train_#.png", "train/B/train_#.png", "val/A/val_#.png", "val/B/val_#.png"},
                {"train/label/train_#.png", "val/label/val_#.png"}, 3,
                {"train/A/{id}.png,train/B/{id}.png train/label/{id}.png"}},
    KnownLayout{"SpaceNet", 1, {"RGB-Pan/RGB-Pan_AOI_2_img#.tif", "RGB-Pan/RGB-Pan_AOI_3_img#.tif"},
                {"roofs/roofs_AOI_2_img#.tif", "roofs/roofs_AOI_3_img#.tif"}, 6,
                {"RGB-Pan/RGB-Pan_{id}.tif roofs/roofs_{id}.tif"}},
    KnownLayout{"TwoHospitals", 1, {"CXR/CHN_#_0.png", "CXR/MCU_#_1.png"}, {"masks/CHN_#_0_mask.png", "masks/MCU_#_1.png"}, 6,
                {"CXR/{id}.png masks/{id}*.png"}},
    KnownLayout{"Lungs", 1, {"CXR/M_#.png"}, {"Manual/leftMask/M_#.png", "Manual/rightMask/M_#.png"}, 3,
                {"CXR/{id}.png Manual/leftMask/{id}.png", "CXR/{id}.png Manual/rightMask/{id}.png", "CXR/{id}.png Manual/*tMask/{id}.png"}}),
    [](const auto& one) { return std::string(one.param.name); });
// clang-format on

TEST_F(Proposed, ASecondMaskIsJoinedEvenWhereBadSamplesAreSkipped) {
  lay_out("set", {"benign/it's (#).png", "other/b (#).png"},
          {"benign/it's (#)_mask.png", "other/b (#)_mask.png"});
  mask("set/other/b (2)_mask_1.png", 9);
  EXPECT_THAT(follow(6, "--skip-bad-samples --metrics '[TruePositives, FalseNegatives]'"),
              ElementsAre("--inputs '*/{id}.png' --targets '*/{id}_mask*.png'"));
  EXPECT_EQ(read_column("run/history.csv", "TruePositives").at(0) +
                read_column("run/history.csv", "FalseNegatives").at(0),
            7);
}

TEST_F(Proposed, PatternsServeValidationAndPrediction) {
  lay_out("set", {"train_frames/#.png", "test_frames/t#.png"}, {"train_annot/#.png"});
  photo("set/val_frames/v.png");
  mask("set/val_annot/v.png");
  EXPECT_EQ(follow(3, "--validation set").size(), 1);
  EXPECT_THAT(read("run/train.log"), HasSubstr("Validation data: 1 sample"));
  EXPECT_EQ(shell("predict --model run/last.h5 --data set --out new/").code, 0);
  EXPECT_TRUE(has("new/t3.png"));
}

TEST_F(Proposed, RivalMasksWithinAPartAreNamedFromTheTop) {
  lay_out("set", {"training/images/2#_training.tif", "test/images/0#_test.tif"},
          {"training/manual/2#_manual1.gif", "training/mask/2#_training_mask.gif"});
  for (const std::string name : {"manual/01_manual1", "mask/01_test_mask"}) {
    mask("set/test/" + name + ".gif");
  }
  photo("set/test/images/01_test.tif");
  EXPECT_EQ(follow(3, "--validation set --skip-bad-samples").size(), 2);
  EXPECT_THAT(read("run/train.log"), HasSubstr("Validation data: 1 sample"));
}

TEST_F(Proposed, AnotherPartMayHaveOtherCities) {
  lay_out("set", {"photos/train/ulm/#_left.png"}, {"fine/train/ulm/#_ids.png"});
  photo("set/photos/val/jena/7_left.png");
  mask("set/fine/val/jena/7_ids.png");
  EXPECT_EQ(follow(3, "--validation set").size(), 1);
  EXPECT_THAT(read("run/train.log"), HasSubstr("Validation data: 1 sample"));
}

TEST_F(Proposed, ARunResumesBesideANewFolderOfMasks) {
  lay_out("set", {"images/#.png"}, {"masks/#.png"});
  ASSERT_EQ(train().code, 0);
  lay_out("set", {}, {"masks_old/#.png"});
  EXPECT_EQ(shell("--out run --resume --epochs 2").code, 0);
}

TEST_F(Proposed, PredictedChannelsAreNamedAfterTheirPatterns) {
  write("job.yaml",
        "model: [Input: {shape: [8, 8, 1]}, Conv2D: {filters: 2, kernel_size: 1, activation: "
        "sigmoid}]\nloss: binary_crossentropy\ndata: set\n");
  lay_out("set", {"ct/#.png"}, {"liver/#.png", "spleen/#.png"});
  ASSERT_EQ(follow(3).size(), 1);
  EXPECT_EQ(shell("predict --model run/last.h5 --data set --out new/").code, 0);
  EXPECT_TRUE(has("new/liver/1.png") && has("new/spleen/3.png"));
}

TEST_F(Proposed, OnlyTheUserKnowsWhichImagesAreTheTargets) {
  segment(1, "mse");
  lay_out("set", {"noisy/#.png", "clean/#.png"});
  EXPECT_EQ(follow(3).size(), 2);
}

TEST_F(Proposed, BoxesAreNoMasks) {
  lay_out("set", {"images/train/#.jpg"});
  write("set/labels/train/1.txt", "0 0.5 0.5 0.1 0.1\n");
  const Outcome outcome = train();
  EXPECT_TRUE(is_refused(outcome, {"1.txt hold boxes", "COCO"}));
  EXPECT_THAT(proposals_in(outcome.err), ElementsAre());
}

TEST_F(Proposed, ClassesComeFromNamesOrFromDeeperFolders) {
  classify();
  lay_out("set", {"train/cat.#.jpg", "train/dog.#.jpg", "test/#.jpg"});
  EXPECT_THAT(follow(6), ElementsAre("--inputs 'train/{class}.*.*' --targets class"));
  lay_out("deep", {"seg_train/seg_train/sea/#.jpg", "seg_train/seg_train/hill/#.jpg",
                   "seg_test/seg_test/sea/#.jpg"});
  EXPECT_EQ(follow(6, "--data deep --validation deep").size(), 1);
}

TEST_F(Proposed, ValidationsLabelsMayBeInAList) {
  classify();
  lay_out("set", {"train/n1/images/#.JPEG", "train/n2/images/#.JPEG", "val/images/val_#.JPEG"});
  write("set/val/notes.txt", "val_1.JPEG\tn2\t0\t9\nval_2.JPEG\tn1\t4\t7\n");
  EXPECT_THAT(follow(6, "--validation set"), ElementsAre("--validation set/val/notes.txt"));
}

TEST_F(Proposed, APackWithoutAModelTakesNoMasksForClasses) {
  lay_out("set", {"n#/images/a.png"}, {"n#/masks/#1.png", "n#/masks/#2.png"});
  const Names lines = proposals_in(shell("pack --data set --out set.h5").err);
  ASSERT_EQ(lines.size(), 1);
  EXPECT_EQ(shell("pack --data set --out set.h5 " + lines[0]).code, 0);
  EXPECT_EQ(train("--data set.h5").code, 0);
}

TEST_F(Proposed, ATableOfIdsLeadsToItsFiles) {
  classify();
  lay_out("set", {"train_images/10#.jpg", "test_images/10#.png"});
  write("set/train.csv", "id_code,grade\n101,0\n102,1\n103,2\n");
  write("set/test.csv", "id_code\n103\n101\n");
  EXPECT_THAT(follow(3), ElementsAre("--data set/train.csv --inputs 'train_images/{id_code}.jpg'"));
  EXPECT_THAT(follow(3, "--data set/train.csv"),
              ElementsAre("--inputs 'train_images/{id_code}.jpg'"));
  lay_out("set", {"test_images/10#.jpg"});
  EXPECT_EQ(shell("predict --model run/last.h5 --data set/test.csv --out p.csv").code, 0);
  EXPECT_THAT(read("p.csv"), AllOf(HasSubstr("test_images/103.jpg"), Not(HasSubstr("102.jpg"))));
}

TEST_F(Proposed, ATablesFilesMayLieInSeveralFolders) {
  classify();
  lay_out("set", {"part_1/scan_a#.jpg", "part_2/scan_b#.jpg", "small/a#.png", "large/a#.png"});
  write("set/all.csv", "name,kind\nscan_a1,x\nscan_a2,y\nscan_b1,x\nscan_b3,y\n");
  EXPECT_THAT(follow(4, "--data set/all.csv"), ElementsAre("--inputs '*/{name}.jpg'"));
  write("set/sizes.csv", "file,kind\na1.png,x\na2.png,y\n");
  EXPECT_THAT(follow(2, "--data set/sizes.csv"),
              ElementsAre("--inputs 'large/{file}'", "--inputs 'small/{file}'"));
}

TEST_F(Proposed, ADetectorTakesAMaskForEachObject) {
  write("job.yaml", small_detector(1, 4) + "data: set\nepochs: 1\n");
  lay_out("set", {"n#/image.png"}, {"n#/cells/#1.png", "n#/cells/#2.png"});
  const Names lines = proposals_in(train().err);
  ASSERT_EQ(lines.size(), 1);
  EXPECT_EQ(train(lines[0]).code, 0);
  EXPECT_THAT(read("run/train.log"), HasSubstr("6 objects"));
}

TEST_F(Proposed, AJobFileTakesPatternsOrSaysHowToWriteThem) {
  classify();
  lay_out("set", {"a-#.png", "b-#.png"});
  const std::string job = read("job.yaml");
  write("job.yaml", job + "inputs: {class}-*.png\n");
  EXPECT_TRUE(is_refused(train(), {"Put each pattern in quotes"}));
  write("job.yaml", job + "inputs: '{class}-*.png'\ntargets: {class}\n");
  EXPECT_EQ(train().code, 0);
}

}  // namespace
}  // namespace trainer::testing
