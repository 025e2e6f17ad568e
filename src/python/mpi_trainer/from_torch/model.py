"""A PyTorch module with its loss and its optimizer, as the package needs them."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from mpi_trainer.data.batch import Array, Batch, leaves, map_leaves, numbers, to_numpy, with_leaves
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import FrameworkModel, Job, Reference
from mpi_trainer.from_torch.export import export, frozen_batch_norms, in_training, without_noise
from mpi_trainer.from_torch.loss import for_loss, joined, loss_setting
from mpi_trainer.from_torch.optimizer import Optimizer

_TARGET_KEYS = ("labels", "label", "targets", "target", "y")
_SHOWN_VALUES = 4096  # Of each layer's output, in the search for the first that differs.


class TorchModel(FrameworkModel):
    def __init__(self, module: Any, loss: Any, optimizer: Optimizer | None, folder: Path) -> None:
        super().__init__(folder)
        self._module = module
        self._forward = module.forward
        self._loss = loss
        self._optimizer = optimizer
        self._parameters = dict(module.named_parameters())
        self._device = next(iter(self._parameters.values()), torch.empty(0)).device
        known = optimizer.parameters if optimizer else self._parameters
        self._trained = {
            n: p for n, p in self._parameters.items() if p.requires_grad and n in known
        }
        self._last_read = self._state()
        self._steps = 0

    def example(self, input_shape: Any) -> Any:
        if not input_shape:
            raise TrainerError(
                "a module does not know the shape of a sample.",
                "Pass input_shape, such as (3, 224, 224).",
            )
        return (np.random.default_rng(0).random((2, *input_shape), np.float32), None)

    def _unpack(self, batch: Any) -> tuple[Any, Any]:
        """The targets are the last item, or a dict's `labels`."""
        if isinstance(batch, tuple | list) and len(batch) > 1:
            return (batch[0] if len(batch) == 2 else batch[:-1]), batch[-1]
        key = next(
            (key for key in _TARGET_KEYS if isinstance(batch, Mapping) and key in batch), None
        )
        if key is None:
            raise TrainerError(
                "the data has no targets.",
                "Let it give (inputs, targets), or a dict with 'labels'.",
            )
        parameters = inspect.signature(self._forward).parameters
        named = {name: value for name, value in batch.items() if name in parameters and name != key}
        others = [value for name, value in batch.items() if name != key]
        return named or batch.get("image", others[0]), batch[key]

    def _tensors(self, arrays: Any) -> Any:
        def convert(array: Any) -> Any:
            tensor = torch.from_numpy(np.array(numbers(array))).to(self._device)
            return tensor.float() if tensor.is_floating_point() else tensor

        return map_leaves(convert, arrays)

    def _call(self, *inputs: Any) -> Any:
        x = with_leaves(self._x, inputs)
        if isinstance(x, Mapping) and set(x) <= set(inspect.signature(self._forward).parameters):
            return for_loss(self._forward(**x), self._loss)
        return for_loss(
            self._forward(*x) if isinstance(x, tuple | list) else self._forward(x), self._loss
        )

    def prepare(self, first: Any, validation: Any = None) -> None:
        x, y = self._unpack(first)
        # The exporter takes a size of 1 for a special case.
        two = [0, -1]
        self._x, self._y = (
            self._tensors(map_leaves(lambda a: numbers(a)[two], part)) for part in (x, y)
        )
        with in_training(self._module):
            with without_noise(self._module, False), torch.no_grad():
                outputs = self._call(*leaves(self._x))
            self._job = self._export("model", lambda *inputs: joined(self._call(*inputs)))
        if self._loss is not None:
            is_setting = isinstance(self._loss, str | dict)
            targets = self._y if self._y is not None else _likely_targets(self._loss, outputs)
            self._job["loss"] = (
                self._loss if is_setting else loss_setting(self._loss, outputs, targets)
            )

    def _export(self, stem: str, forward: Any) -> Job:
        path = self.folder / f"{stem}.onnx"
        export(self._module, forward, leaves(self._x), path)
        frozen = {name: {"training": False} for name in frozen_batch_norms(self._module)}
        return {"model": str(path), **({"replace": frozen} if frozen else {})}

    def arrange(self, batch: Any, is_training: bool) -> Batch:
        x, y = self._unpack(batch)
        targets = list(map(numbers, leaves(y)))
        if len(targets) > 1:
            targets = [
                np.concatenate([t.reshape(len(t), -1) for t in targets], 1, dtype=np.float32)
            ]
        return Batch(list(map(numbers, leaves(x))), targets)

    def _targets_of(self, batch: Batch) -> Any:
        models = leaves(self._y)
        whole = self._tensors(batch.targets[0]).reshape(len(batch), -1)
        parts = whole.split([model[0].numel() for model in models], 1)
        return with_leaves(
            self._y,
            (p.reshape(-1, *m.shape[1:]).to(m.dtype) for p, m in zip(parts, models, strict=True)),
        )

    def reference(self, batch: Batch) -> Reference:
        if not callable(self._loss) or not self._optimizer:
            raise TrainerError(
                "a PyTorch module needs a loss and an optimizer.",
                "Pass such as loss=torch.nn.CrossEntropyLoss() and "
                "optimizer=torch.optim.AdamW(module.parameters()).",
            )
        inputs = self._tensors(batch.inputs)
        with in_training(self._module), without_noise(self._module, False), torch.no_grad():
            outputs = to_numpy(joined(self._call(*inputs))).reshape(len(batch), -1)
        reference = Reference(outputs, tolerance=1e-3 if self._device.type == "cpu" else 1e-2)
        if not batch.targets or not self._trained:
            return reference
        with in_training(self._module), without_noise(self._module, True), torch.enable_grad():
            loss = self._loss(self._call(*inputs), self._targets_of(batch))
            gradients = torch.autograd.grad(loss, list(self._trained.values()), allow_unused=True)
        reference.loss = float(loss.detach())
        for (name, parameter), gradient in zip(list(self._trained.items()), gradients, strict=True):
            if gradient is None:  # PyTorch's optimizers pass over such a parameter.
                del self._trained[name]
            else:
                reference.weights[name] = to_numpy(parameter)
                reference.gradients[name] = to_numpy(gradient.to_dense())
        return reference

    def job(self) -> Job:
        if self._optimizer:
            return {**self._job, **self._optimizer.settings(self._trained)}
        return dict(self._job)

    def gradient_job(self) -> Job:
        return self.job()

    def output_job(self) -> Job:
        return {key: value for key, value in self._job.items() if key != "loss"}

    def layer_outputs(self, batch: Batch) -> tuple[Job, list[tuple[str, Array]]]:
        heard: list[tuple[str, Any]] = []

        def listen(name: str, outputs: Any, count: int) -> None:
            if torch.is_tensor(outputs) and outputs.shape[:1] == (count,):
                heard.append((name, outputs.reshape(count, -1)[:, :_SHOWN_VALUES].float().clone()))

        def all_outputs(*inputs: Any) -> Any:
            heard.clear()
            with ExitStack() as stack:
                for name, inner in list(self._module.named_modules())[1:]:
                    hook = inner.register_forward_hook(
                        lambda _, __, y, name=name: listen(name, y, len(inputs[0]))
                    )
                    stack.callback(hook.remove)
                self._call(*inputs)
            return torch.cat([values for _, values in heard], 1)

        with in_training(self._module):
            job = self._export("probe", all_outputs)
            with without_noise(self._module, False), torch.no_grad():
                all_outputs(*self._tensors(batch.inputs))
        return job, [(name, to_numpy(values)) for name, values in heard]

    def _state(self) -> dict[str, Array]:
        state = self._module.state_dict()
        return {
            name: np.array(to_numpy(t), np.float32, order="C")
            for name, t in state.items()
            if torch.is_floating_point(t)
        }

    def _read(self, stem: str) -> dict[str, Array]:
        arrays: dict[str, Array] = safetensors.numpy.load_file(self.folder / f"{stem}.safetensors")
        return arrays

    def write_weights(self) -> None:
        self._last_read = self._state()
        safetensors.numpy.save_file(self._last_read, self.folder / "weights.safetensors")

    def read_weights(self) -> None:
        arrays = self._read("weights")
        for name, tensor in self._module.state_dict().items():
            is_frozen = name in self._parameters and name not in self._trained
            if name in arrays and tensor.is_floating_point() and not is_frozen:
                tensor.copy_(torch.from_numpy(arrays[name]).reshape(tensor.shape))
        self._last_read = self._state()

    def has_other_weights(self) -> bool:
        return any(
            not np.array_equal(a, self._last_read[name]) for name, a in self._state().items()
        )

    def _share_of(self, name: str) -> float:
        """trainer has one bias, and so one slot, where these layers have two with equal slots."""
        owner = self._module.get_submodule(name.rpartition(".")[0])
        return (
            0.5 if isinstance(owner, torch.nn.LSTM | torch.nn.RNN) and ".bias_" in f".{name}" else 1
        )

    def write_optimizer(self) -> int:
        if not self._optimizer or not self._optimizer.first_step:
            return 0
        for ours, theirs, sign in self._optimizer.slots():
            arrays = self._state()  # For the buffers, without which a layer would not fit.
            for name, parameter in self._module.named_parameters(remove_duplicate=False):
                slot = self._optimizer.state_of(parameter).get(theirs)
                values = np.zeros(parameter.shape) if slot is None else to_numpy(slot)
                arrays[name] = np.array(values * sign * self._share_of(name), np.float32, order="C")
            safetensors.numpy.save_file(arrays, self.folder / f"{ours}.safetensors")
        return self._optimizer.first_step

    def read_optimizer(self, steps: int) -> None:
        if not self._optimizer or not steps:
            return
        for ours, theirs, sign in self._optimizer.slots():
            arrays = self._read(ours) if (self.folder / f"{ours}.safetensors").exists() else {}
            for name in arrays.keys() & self._trained.keys():
                parameter = self._trained[name]
                values = torch.tensor(arrays[name] * sign / self._share_of(name)).reshape(
                    parameter.shape
                )
                self._optimizer.state_of(parameter)[theirs] = values.to(parameter)
                self._optimizer.count_steps(parameter, steps)
        for inner in self._module.modules():
            if getattr(inner, "num_batches_tracked", None) is not None and (
                inner.training or not self._module.training
            ):
                inner.num_batches_tracked += steps - self._steps
        self._steps = steps

    def learning_rates(self, step: int) -> list[float]:
        return self._optimizer.rates if self._optimizer else []

    def set_learning_rates(self, rates: list[float]) -> None:
        if self._optimizer:
            self._optimizer.rates = rates


def _likely_targets(loss: Any, outputs: Any) -> Any:
    if isinstance(loss, torch.nn.CrossEntropyLoss | torch.nn.NLLLoss):
        return outputs.argmax(1)
    return outputs
