"""Records stock models in tiny configurations: onnx_transformers.py FOLDER [NAME[:FILE,...]...]

FOLDER/NAME gets the module as both of PyTorch's exporters write it, data.npz with inputs and
targets, outputs.npy, and trained.npy with the outputs after three steps of SGD. before.safetensors
and after.safetensors hold its state_dict. A file such as dynamo2_folded.onnx is named after its
exporter, the size of the example batch (or `n` for a dynamic one), and whether constants are
folded, as they are by default.

If FOLDER ends in .zip, it gets the choice of them that the tests read.
"""

import copy
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

SAMPLES = 5
Inputs = dict[str, Tensor]
Case = tuple[nn.Module, Inputs]


def images(*shape: int) -> Inputs:
    return {"x": torch.randn(SAMPLES, *shape)}


def timm_vit() -> Case:
    from timm.models import VisionTransformer

    sizes = {"img_size": 8, "patch_size": 4, "embed_dim": 12, "depth": 2, "num_heads": 2}
    return VisionTransformer(num_classes=3, mlp_ratio=1, init_values=0.5, **sizes), images(3, 8, 8)


def timm_swin() -> Case:
    from timm.models import SwinTransformer

    sizes = {"img_size": 16, "patch_size": 2, "embed_dim": 6, "depths": (2, 1), "num_heads": (2, 3)}
    model = SwinTransformer(num_classes=3, window_size=4, mlp_ratio=1, drop_path_rate=0, **sizes)
    return model, images(3, 16, 16)


def timm_convnext() -> Case:
    from timm.models import ConvNeXt

    sizes = {"depths": (1, 1, 1, 1), "dims": (4, 4, 6, 6), "kernel_sizes": 3, "patch_size": 4}
    return ConvNeXt(num_classes=3, ls_init_value=0.5, **sizes), images(3, 32, 32)


ENCODER: dict[str, Any] = {
    "hidden_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "num_labels": 3,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
}


def hf_vit() -> Case:
    from transformers import ViTConfig, ViTForImageClassification

    model = ViTForImageClassification(ViTConfig(image_size=8, patch_size=4, **ENCODER))
    return model, {"pixel_values": torch.randn(SAMPLES, 3, 8, 8)}


def padded_tokens() -> Inputs:
    mask = torch.arange(7) < torch.tensor([5, 7, 3, 6, 4])[:, None]
    return {"input_ids": torch.randint(1, 11, (SAMPLES, 7)), "attention_mask": mask.long()}


def hf_bert() -> Case:
    from transformers import BertConfig, BertForSequenceClassification

    config = BertConfig(vocab_size=11, max_position_embeddings=9, **ENCODER)
    return BertForSequenceClassification(config), padded_tokens()


def hf_gpt2() -> Case:
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 11, "n_positions": 9, "n_embd": 12, "n_layer": 2, "n_head": 2}
    rest = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False}
    config = GPT2Config(n_inner=8, bos_token_id=0, eos_token_id=0, **sizes, **rest)
    return GPT2LMHeadModel(config), {"input_ids": padded_tokens()["input_ids"]}


def hf_llama() -> Case:
    """Grouped heads, rotary positions, RMS norms, and a padding mask on top of the causal one."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 11, "hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1}
    config = LlamaConfig(num_attention_heads=4, num_key_value_heads=2, use_cache=False, **sizes)
    return LlamaForCausalLM(config), padded_tokens()


def unetr() -> Case:
    from monai.networks.nets import UNETR

    model = UNETR(1, 2, (32, 32), 2, hidden_size=6, mlp_dim=4, num_heads=2, spatial_dims=2)
    return model, images(1, 32, 32)


def encoder(batch_first: bool = True) -> Case:
    layer = nn.TransformerEncoderLayer(12, 2, 8, dropout=0, batch_first=batch_first)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), images(7, 12)


def pspnet() -> Case:
    from segmentation_models_pytorch import PSPNet

    options = {"encoder_weights": None, "psp_out_channels": 4, "psp_dropout": 0, "classes": 2}
    return PSPNet("mobilenet_v2", **options), images(3, 48, 48)


CASES: dict[str, Callable[[], Case]] = {
    "timm_vit": timm_vit,
    "timm_swin": timm_swin,
    "timm_convnext": timm_convnext,
    "hf_vit": hf_vit,
    "hf_bert": hf_bert,
    "hf_gpt2": hf_gpt2,
    "hf_llama": hf_llama,
    "unetr": unetr,
    "encoder": encoder,
    "encoder_time_first": lambda: encoder(batch_first=False),
    "pspnet": pspnet,
}
FILES = ["script1_folded", "script2_folded", "script2", "scriptn", "dynamo1", "dynamo2"]
FOR_TESTS = [
    "timm_vit:scriptn,script1_folded,dynamo1",
    "timm_swin:dynamo2",
    "timm_convnext:script2",
    "hf_vit:script2",
    "hf_bert:scriptn,dynamo2",
    "hf_gpt2:dynamo2",
    "hf_llama:dynamo1",
    "unetr:script2",
    "encoder:dynamo2",
    "encoder_time_first:script2",
]


def arranged(name: str, x: Tensor) -> Tensor:
    """Between the module's order of axes and the data's, which has the samples first."""
    return x.transpose(0, 1) if name.endswith("time_first") else x


def outputs(name: str, module: nn.Module, inputs: Inputs) -> Tensor:
    result = module(*(arranged(name, x) for x in inputs.values()))
    return arranged(name, getattr(result, "logits", result))


def save(model: onnx.ModelProto, path: Path) -> None:
    for node in model.graph.node:  # Stack traces would tell where it was recorded.
        kept = [entry for entry in node.metadata_props if entry.key == "namespace"]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    onnx.save(model, path)


def export(name: str, module: nn.Module, inputs: Inputs, path: Path) -> None:
    """The dynamo exporter's work gives the folded file too."""
    size = path.stem[6]
    example = tuple(arranged(name, x[: 1 if size == "1" else 2]) for x in inputs.values())
    axis = int(name.endswith("time_first"))
    if "attention_mask" in inputs:
        example, by_name = example[:1], {"attention_mask": example[1]}
    else:
        by_name = {}
    options: dict[str, Any] = {"kwargs": by_name, "input_names": list(inputs)}
    if path.stem.startswith("script"):
        options["do_constant_folding"] = path.stem.endswith("_folded")
        if size == "n":
            options["dynamic_axes"] = {key: {axis: "batch"} for key in inputs}
        torch.onnx.export(module, example, path, dynamo=False, **options)
        return
    if size == "n":
        options["dynamic_shapes"] = [{axis: "batch"} for _ in inputs]
    program = torch.onnx.export(module, example, optimize=False, verbose=False, **options)
    save(program.model_proto, path)
    program.optimize()
    save(program.model_proto, path.with_stem(path.stem + "_folded"))


def save_state(module: nn.Module, path: Path) -> None:
    save_file({key: value.clone().contiguous() for key, value in module.state_dict().items()}, path)


def record(name: str, files: list[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    module, inputs = CASES[name]()
    for parameter in module.parameters():  # As after training, no two are alike.
        parameter.data += 0.1 * torch.randn_like(parameter)
    first = outputs(name, module.eval(), inputs).detach()
    targets = torch.randn(first.shape)
    np.savez(folder / "data.npz", y=targets, **inputs)
    np.save(folder / "outputs.npy", first.contiguous())
    save_state(module, folder / "before.safetensors")

    student = copy.deepcopy(module).train()
    optimizer = torch.optim.SGD(student.parameters(), 0.05)
    for _ in range(3):
        optimizer.zero_grad()
        functional.mse_loss(outputs(name, student, inputs), targets).backward()
        optimizer.step()
    np.save(folder / "trained.npy", outputs(name, student.eval(), inputs).detach().contiguous())
    save_state(student, folder / "after.safetensors")
    for file in files:
        export(name, module, inputs, folder / f"{file}.onnx")


def main(folder: str, *chosen: str) -> None:
    if folder.endswith(".zip"):
        with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(folder, "w") as archive:
            main(scratch, *FOR_TESTS)
            for file in sorted(Path(scratch).glob("*/*")):
                entry = zipfile.ZipInfo(str(file.relative_to(scratch)))
                archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED, 9)
        return
    for choice in chosen or CASES:
        name, _, files = choice.partition(":")
        record(name, files.split(",") if files else FILES, Path(folder) / name)


if __name__ == "__main__":
    main(*sys.argv[1:])
