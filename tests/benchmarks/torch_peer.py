"""PyTorch's side of a comparison. Its options are `compile` and `bf16`."""

import json
import os
import sys
from typing import Any

import numpy
import torch
from networks import CLASSES, read_safetensors
from peers import own_problem, serve
from torch.nn import functional
from torch_model import Network

LOSSES = {
    CLASSES: functional.cross_entropy,
    "binary_crossentropy": functional.binary_cross_entropy_with_logits,
    "mse": functional.mse_loss,
}


def channels_first(array: Any, device: str = "cpu") -> Any:
    """A view, so that the memory stays channels-last, which is PyTorch's fastest."""
    tensor = torch.from_numpy(array).to(device)
    return tensor.movedim(-1, 1) if tensor.dim() > 3 else tensor


def main() -> None:
    problem = own_problem()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if ranks > 1:
        torch.set_num_threads(max(len(os.sched_getaffinity(0)) // ranks, 1))

    config = json.loads(problem.model.read_text())
    model: Any = Network(config, read_safetensors(problem.weights))
    arrays = list(numpy.load(problem.data).values())

    def batch_of(share: slice) -> tuple[list[Any], Any]:
        *x, y = (channels_first(array[share]) for array in arrays)
        return x, y.long() if problem.loss == CLASSES else y

    loss_of = LOSSES[problem.loss]
    with torch.no_grad():
        x, y = batch_of(slice(None))
        first_loss = float(loss_of(model.eval()(*x), y))

    x, y = batch_of(slice(problem.batch * rank // ranks, problem.batch * (rank + 1) // ranks))
    optimizer = torch.optim.Adam(model.train().parameters(), eps=1e-7, fused=True)
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )
    if "compile" in sys.argv:
        model = torch.compile(model)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in sys.argv):
            loss = loss_of(model(*x), y)
        loss.backward()
        optimizer.step()
        loss.item()

    serve(first_loss, step)


if __name__ == "__main__":
    main()
