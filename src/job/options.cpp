#include "job/options.h"

#include <algorithm>
#include <array>

namespace trainer {
namespace {

constexpr auto kCommands = std::to_array<CommandInfo>({
    {command_train, "train", "[JOB.yaml] [flags]", "Train a model. This is the default command",
     "mpirun -np 4 trainer job.yaml --epochs 20"},
    {command_plan, "plan", "[JOB.yaml] [flags]",
     "Show the layers, the memory use and the largest batch. It needs no GPU and no data",
     "trainer plan --model unet.h5 --batch-size 32 --device cuda --memory-limit 7GiB"},
    {command_evaluate, "evaluate", "--model M --data D",
     "Measure a trained model's loss and metrics",
     "trainer evaluate --model runs/001/best.h5 --data test.h5"},
    {command_predict, "predict", "--model M --data D --out FILE", "Write a trained model's outputs",
     "trainer predict --model runs/001/best.h5 --data new.h5 --out predictions.npy"},
    {command_export, "export", "--model M --out FILE", "Write a model for Keras or as ONNX",
     "trainer export --model runs/001/best.h5 --out model.keras"},
    {command_pack, "pack", "--data D --out FILE.h5",
     "Convert a dataset into one HDF5 file, which trains to the same result",
     "trainer pack --data photos --out photos.h5"},
    {command_doctor, "doctor", "[--json]", "Check this machine, its GPUs and the network",
     "mpirun -np 2 trainer doctor"},
});

using enum Option::Kind;

constexpr unsigned kReads = kJobs | command_pack;
constexpr unsigned kLabelled = kMeasures | command_pack;

constexpr auto kOptions = std::to_array<Option>({
    {"Model", "model", path, "M", command_export | kTrain,
     "Keras's .keras, .h5 or .json, an ONNX file, layers in YAML, or a checkpoint"},
    {"Model", "model", path, "M", kTrained,
     "A checkpoint, Keras or ONNX model. It supplies the loss, metrics and preprocessing"},
    {"Model", "networks", yaml, "N", kTrain,
     "Several models by name, in place of --model: '{generator: g.keras, critic: d.keras}'"},
    {"Model", "network", text, "NAME", command_export | kJobs,
     "Which network of the checkpoint to take, if it holds several"},
    {"Model", "weights", path, "F", command_export | kJobs,
     "Take the weights from this checkpoint, Keras, ONNX or .safetensors file"},
    {"Model", "new-layers", yaml, "A[,B]", command_export | kJobs,
     "Initialise these layers afresh if the saved weights do not fit them"},
    {"Model", "keras", yaml, "VERSION", command_export | kJobs,
     "The Keras version to export for (default: the model's own), or that saved a JSON model"},

    {"Model", "replace", yaml, "R", command_export | kJobs,
     "Change layers by name: '{lambda_1: {Expression: {formula: x / 255}}}'"},
    {"Model", "freeze", yaml, "P[,Q]", kTrain,
     "Freeze the layers that match a pattern, such as 'encoder_*'. '!head' unfreezes"},
    {"Model", "learning-rate-factors", yaml, "F", kTrain,
     "Multiply the learning rate of the layers that match: '{backbone: 0.1}'"},
    {"Model", "deterministic", on_off, "", kJobs,
     "Switch dropout, noise and the Random* layers off, to compare with another framework"},
    {"Model", "input-shape", yaml, "S", command_export | kJobs,
     "Change the input's shape, such as 128,128,3. None takes a size from the data"},

    {"Data", "data", path, "D", kReads, "A file or a folder: arrays, images, volumes or tables"},
    {"Data", "inputs", text, "A[,B]", kReads,
     "An array, folder, column or pattern such as 'img/{id}.png' for each input"},
    {"Data", "targets", text, "A[,B]", kLabelled, "As --inputs, for each output (default: y)"},
    {"Data", "sample-weights", text, "A[,B]", kLabelled, "As --inputs, for the sample weights"},
    {"Data", "labels", yaml, "MAP", kLabelled,
     "Each class's value or colour in the masks: '{0: background, 128: liver, 255: ignore}'"},
    {"Data", "alignment", text, "shown|stored", kReads,
     "How to align a sample's files if their orientation tags or grids differ"},
    {"Data", "tiff-pages", text, "depth|channels", kReads,
     "What the pages of a TIFF file are, if that is ambiguous"},
    {"Data", "classes", yaml, "A,B,C", kJobs,
     "The classes in the order of the model's units (default: the checkpoint's, or sorted)"},
    {"Data", "window", text, "N", kReads, "Cut a table into sliding windows of N rows"},
    {"Data", "horizon", text, "H", kReads,
     "Forecast the H rows after each window (default: 1). With 0, the target is its last row"},
    {"Data", "series", text, "A[,B]", kReads,
     "The column that says which series a row belongs to, or none"},
    {"Data", "time", text, "A[,B]", kReads,
     "The column with each row's time, or none (default: a detected date column)"},
    {"Data", "time-format", text, "F", kReads, "For ambiguous dates, such as %d/%m/%Y"},
    {"Data", "one-hot", text, "A[,B]", kReads,
     "Categorical input columns to encode as one-hot vectors"},
    {"Data", "categories", text, "A[,B]", kReads,
     "Input columns that hold categories, though they look like numbers"},
    {"Data", "missing-value", text, "V", kReads,
     "A number, or nan, that stands for a missing value"},
    {"Data", "output-kind", text, "K[,L]", kJobs,
     "What each output is, if that is ambiguous: values, image, mask, points, ..."},
    {"Data", "skip-bad-samples", on_off, "", kReads,
     "Find unreadable samples before the start, and leave them out"},
    {"Data", "rescale", text, "F", kJobs, "Multiply the inputs by F, such as 1/255"},
    {"Data", "rescale-targets", text, "F", kJobs,
     "Multiply targets that are images (default: as --rescale)"},
    {"Data", "standardize", on_off, "", kTrain,
     "Scale inputs and regression targets to mean 0 and standard deviation 1"},
    {"Data", "mean", yaml, "A[,B]", kJobs,
     "Subtract this from each channel of the first input, after --rescale"},
    {"Data", "deviation", yaml, "A[,B]", kJobs, "Then divide each channel by this"},
    {"Data", "new-statistics", on_off, "", kTrain,
     "Measure the statistics for --standardize again, instead of keeping the model's"},
    {"Data", "augment", yaml, "T", kTrain,
     "Keras augmentation layers: '[RandomFlip, {RandomRotation: {factor: 0.1}}]'"},
    {"Data", "repeat", text, "N", kMeasures,
     "Use each sample N times in an epoch, with new random crops or pairs"},
    {"Data", "samples", text, "N", command_predict,
     "In place of --data: draw N samples from a generator"},
    {"Data", "seed", text, "N", command_predict, "The seed of those draws (default: 0)"},
    {"Data", "tile", text, "[D,]H,W", command_predict | command_evaluate,
     "Run on overlapping tiles (default: the training crop)"},
    {"Data", "validation", path, "D", kTrain, "Data to validate on after each epoch"},
    {"Data", "validation-split", text, "F", kTrain,
     "Hold out this fraction of --data for validation, such as 0.1"},
    {"Data", "split", text, "random|last", kTrain,
     "Which samples are held out (default: random; last for windows)"},
    {"Data", "split-by", text, "NAME", kTrain | command_pack,
     "Split by group, such as the patient: a column, an array or a pattern's field"},
    {"Data", "cache-dir", path, "DIR", kReads,
     "Where to cache decoded samples (default: the node's temporary folder)"},
    {"Data", "cache-size", text, "SIZE", kReads,
     "The cache's limit, such as 20GiB, or 0 for none (default: a quarter of the free space)"},
    {"Data", "loader-threads", text, "N", kReads,
     "Data loader threads per rank (default: cores / ranks, up to 16)"},

    {"Objective", "loss", yaml, "L", kMeasures,
     "A Keras loss: sparse_categorical_crossentropy, binary_crossentropy, mse, Dice, ..."},
    {"Objective", "loss-weights", yaml, "W", kMeasures,
     "A weight for each output's loss: '[1, 0.2]', or by name"},
    {"Objective", "metrics", yaml, "M", kMeasures, "Keras metrics: accuracy, AUC, mae, ..."},
    {"Objective", "phases", yaml, "P", kTrain,
     "With --networks: what each part of a step trains, by which loss and optimizer"},
    {"Objective", "class-weight", yaml, "W", kTrain, "Weight the loss by class: '{0: 1, 1: 5}'"},

    {"Training", "optimizer", yaml, "O", kTrain,
     "adam (default), sgd, rmsprop, ...; with arguments: '{SGD: {momentum: 0.9}}'"},
    {"Training", "parameter-groups", yaml, "G", kTrain,
     "Train only these weights: '[{parameters: [fc.weight], weight_decay: 0}, ...]'"},
    {"Training", "saved-optimizer", on_off, "", kTrain,
     "Continue from the Keras file's optimizer state (default: on, without --optimizer)"},
    {"Training", "learning-rate", yaml, "R", kTrain,
     "A number, or one of Keras's schedules (default: the optimizer's, as in Keras)"},
    {"Training", "warmup-steps", text, "N", kTrain,
     "Warm the learning rate up linearly over the first N steps"},
    {"Training", "batch-size", text, "N", kTrain,
     "The global batch size, over all ranks (default: 32)"},
    {"Data", "batch-size", text, "N", kTrained, "The global batch size (default: 32)"},
    {"Training", "epochs", text, "N", kTrain, "Total epochs, across resumes (default: 1)"},
    {"Training", "max-steps", text, "N", kTrain, "Total steps, unless --epochs ends it sooner"},
    {"Training", "callbacks", yaml, "C", kTrain,
     "EarlyStopping, ReduceLROnPlateau, ModelCheckpoint"},
    {"Training", "validate-on", text, "rank0|all", kTrain,
     "Which ranks run validation. The result is the same (default: rank0)"},
    {"Training", "seed", text, "N", kTrain, "The seed of all random numbers (default: 0)"},
    {"Training", "no-shuffle", on_off, "", kTrain, "Read the samples in their stored order"},

    {"Memory", "memory-limit", text, "SIZE[,SIZE]", kJobs,
     "The memory that each rank may use, such as 8GiB (default: the free memory)"},
    {"Memory", "micro-batch", text, "auto|off|N", kTrain,
     "Gradient accumulation: run the local batch N samples at a time"},
    {"Memory", "recompute", text, "auto|on|off", kTrain,
     "Activation checkpointing: recompute activations in the backward pass"},
    {"Memory", "offload", text, "auto|on|off", kTrain,
     "Offload activations to host memory until the backward pass"},
    {"Memory", "shard-optimizer", text, "auto|on|off", kTrain,
     "Each rank keeps a part of the optimizer's state (ZeRO)"},
    {"Memory", "small-workspaces", text, "auto|on|off", kJobs, "Use low-memory cuDNN algorithms"},
    {"Memory", "shares", text, "auto|equal|3,2", kTrain,
     "The ratio of the ranks' local batches (default: equal on identical devices, else auto)"},
    {"Memory", "batch-norm", text, "sync|local", kTrain,
     "Statistics of the global batch (SyncBatchNorm, the default), or of each local batch"},
    {"Memory", "batch-norm-group", text, "N", kTrain,
     "Batch norm over groups of N samples. It saves memory, but changes the result"},
    {"Memory", "ranks", text, "N", command_plan, "Plan for this many ranks (default: 1)"},
    {"Memory", "card", text, "NAME", command_plan,
     "Plan for this GPU: rtx4090, h100 or b200 (default: the one here, else rtx4090)"},

    {"Hardware", "device", text, "auto|cpu|cuda", kAll, "Default: GPUs where there are any"},
    {"Hardware", "gpus", text, "all|N|0,2", kAll,
     "Start one rank on each of these GPUs, without mpirun"},
    {"Hardware", "threads", text, "N", kAll, "Threads per CPU rank (default: cores / ranks)"},
    {"Hardware", "precision", text, "P", kJobs,
     "fp32, tf32, or mixed precision: bf16, fp16 (default: tf32 if all GPUs have it, else fp32)"},
    {"Hardware", "tune", on_off, "", kJobs, "Autotune cuDNN: faster, but not bit-reproducible"},
    {"Hardware", "cuda-graph", on_off, "", kJobs, "Replay each step as one CUDA graph"},
    {"Hardware", "collectives", text, "auto|nccl|mpi", kMeasures | command_doctor,
     "The all-reduce between GPUs (default: NCCL, or MPI through the host if NCCL fails)"},
    {"Hardware", "gradient-precision", text, "fp32|bf16", kTrain,
     "How gradients travel between ranks (default: fp32)"},
    {"Hardware", "cudnn-layout", text, "L", kAll, "auto, or channels-first to force the fallback"},

    {"Output", "out", path, "DIR", kTrain, "The run's folder (default: a new one under runs/)"},
    {"Output", "out", path, "FILE", command_predict,
     "A .npy, .h5 or .csv file, in the order of the data, or a folder for masks or images"},
    {"Model", "seed", text, "N", command_export, "Seeds newly initialised weights (default: 0)"},
    {"Output", "out", path, "FILE", command_export,
     ".keras for Keras 3, .h5 for the model's own Keras version, .onnx, or .safetensors"},
    {"Output", "with-preprocessing", on_off, "", command_export,
     "Build the training's --rescale and --standardize into the model"},
    {"Output", "layout", text, "keras|torch|timm", command_export,
     "For .safetensors: as in Keras (default), an imported module's state_dict, or a ResNet's for "
     "timm"},
    {"Output", "state-dict", path, "F", command_export,
     "With --layout torch: the module's own state_dict, for the arrays that it never uses"},
    {"Output", "out", path, "FILE", command_pack, "The HDF5 file to write"},
    {"Model", "model", path, "M", command_pack, "The model, if it affects how the data is read"},
    {"Model", "loss", yaml, "L", command_pack, "That model's loss"},
    {"Output", "preview", text, "F", kTrain,
     "With --networks: a formula for the report's samples, such as 'decoder(random.normal(2))'"},
    {"Output", "resume", on_off, "", kTrain,
     "Continue the run in --out, or start it if there is none"},
    {"Output", "overwrite", on_off, "", kTrain, "Replace the run in --out"},
    {"Output", "overwrite", on_off, "", command_export | command_pack | command_predict,
     "Replace --out even if trainer did not write it. An input is never replaced"},
    {"Output", "checkpoint-every", text, "N", kTrain,
     "Save a checkpoint every N steps, or after a time such as 10m, as well as each epoch"},
    {"Output", "time-limit", text, "T", kTrain,
     "Save and stop with exit code 75 before this time is up, such as 4h"},
    {"Output", "stall-timeout", text, "T", kJobs,
     "End the job if no rank makes progress for this long (default: 5m)"},
    {"Output", "quiet", on_off, "", kJobs, "Print only notes and errors (train.log has all)"},
    {"Output", "profile", on_off, "", kTrain,
     "At the end, print what each operation of a step costs"},
    {"Output", "trace", on_off, "", kTrain,
     "Write the first steps of all ranks to trace.json, for Perfetto"},
    {"Output", "json", on_off, "", command_plan | command_evaluate | command_doctor,
     "Print one JSON document on standard output"},
    {"Output", "json", on_off, "", command_train,
     "Print the progress and the scores on standard output, as JSON lines"},
    {"Output", "controller", path, "DIR", command_train,
     "As --json, and obey commands from standard input, with weights exchanged in DIR"},
});

}  // namespace

std::span<const CommandInfo> commands() { return kCommands; }

const CommandInfo& info_of(Command command) {
  return *std::ranges::find(kCommands, command, &CommandInfo::command);
}

std::span<const Option> options() { return kOptions; }

Names option_names(Command command) {
  Names names;
  for (const Option& option : kOptions) {
    if ((option.commands & command) != 0) names.emplace_back(option.name);
  }
  return names;
}

const Option* find_option(std::string_view name, Command command) {
  const auto option = std::ranges::find_if(options(), [&](const Option& candidate) {
    return candidate.name == name && (candidate.commands & command) != 0;
  });
  return option == options().end() ? nullptr : &*option;
}

}  // namespace trainer
