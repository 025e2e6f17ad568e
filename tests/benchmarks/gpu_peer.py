"""PyTorch's side of gpu-check. Its argument is a request in JSON, and so is each line it prints."""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy
import torch
from networks import CLASSES, read_safetensors
from torch_model import Network
from torch_peer import LOSSES, channels_first

#: Compiling, cuDNN's search and the recording of graphs happen within these.
WARM_STEPS = 4


def versions() -> str:
    import timm

    return f"PyTorch {torch.__version__}, timm {timm.__version__}"


def vit_with(weights: dict[str, Any]) -> Any:
    import timm

    model = timm.create_model("vit_small_patch16_224")
    endings = {"kernel": ".weight", "gamma": ".weight", "bias": ".bias", "beta": ".bias"}
    state = model.state_dict()
    for path, array in weights.items():
        layer, name = path.split("/")
        if name == "kernel":
            array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
        state[layer + endings.get(name, "")].copy_(torch.from_numpy(array))
    return model


def load(request: dict[str, Any]) -> tuple[Any, list[Any], Any]:
    """The model with trainer's first weights, and the batch, which stays on the device."""
    folder, device = Path(request["folder"]), request["device"]
    weights = read_safetensors(folder / "weights.safetensors")
    *x, y = (channels_first(array, device) for array in numpy.load(folder / "data.npz").values())
    x = [one.float() * request["rescale"] for one in x]
    model: Any
    if request["network"] == "resnet50":
        import timm

        model = timm.create_model("resnet50")
        model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        model = model.to(memory_format=torch.channels_last)
        mean, deviation = (
            torch.tensor(model.pretrained_cfg[key], device=device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        x = [((x[0] / 255 - mean) / deviation).contiguous(memory_format=torch.channels_last)]
    elif request["network"] == "vit":
        model = vit_with(weights)
    else:
        model = Network(json.loads((folder / "model.json").read_text()), weights)
    return model.to(device).train(), x, y.long() if request["loss"] == CLASSES else y.float()


def measure(request: dict[str, Any], side: str) -> dict[str, Any]:
    model, x, y = load(request)
    device, steps = request["device"], request["steps"]
    optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)
    loss_of, uses_bf16 = LOSSES[request["loss"]], request["precision"] == "bf16"

    def plain_forward() -> Any:
        return loss_of(model(*x), y)

    forward = plain_forward
    if side == "compiled":
        forward = torch.compile(plain_forward, mode="reduce-overhead")  # That is, in CUDA graphs.
    losses = []

    def seconds_a_step(count: int) -> float:
        """A GPU needs several steps queued to be at its best, so only the last is waited for."""
        start = time.perf_counter()
        for _ in range(count):
            torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=uses_bf16):
                loss = forward()
            losses.append(loss.detach().clone())
            loss.backward()
            optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    seconds_a_step(WARM_STEPS)
    rounds = min(3, steps)
    seconds = statistics.median(seconds_a_step(steps // rounds) for _ in range(rounds))
    mean_loss = torch.stack(losses[:steps]).float().mean().item()
    return {"side": side, "step_seconds": seconds, "mean_loss": mean_loss}


def main() -> None:
    if sys.argv[1] == "--version":
        print(versions())
        return
    request = json.loads(sys.argv[1])
    torch.backends.cudnn.benchmark = True
    allows_tf32 = request["precision"] != "fp32"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    for side in request["sides"]:
        print(json.dumps(measure(request, side)), flush=True)


if __name__ == "__main__":
    main()
