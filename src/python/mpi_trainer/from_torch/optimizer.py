"""An optimizer of torch.optim: its settings, its parameter groups and its state."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch

from mpi_trainer.errors import TrainerError

# trainer's names for the slots, then PyTorch's. trainer's momentum has the other sign.
_ADAM = {"momentum": "exp_avg", "velocity": "exp_avg_sq", "velocity_hat": "max_exp_avg_sq"}
_SLOTS = {
    "SGD": {"momentum": "momentum_buffer"},
    "Adam": _ADAM,
    "AdamW": _ADAM,
    "NAdam": _ADAM,
    "RMSprop": {
        "velocity": "square_avg",
        "momentum": "momentum_buffer",
        "average_gradient": "grad_avg",
    },
    "Adagrad": {"accumulator": "sum"},
    "Adadelta": {"accumulated_grad": "square_avg", "accumulated_delta_var": "acc_delta"},
}
_ARGUMENTS = {
    "eps": "epsilon",
    "alpha": "rho",
    "lr_decay": "decay",
    "momentum_decay": "schedule_decay",
    **{
        key: key
        for key in (
            "momentum",
            "nesterov",
            "amsgrad",
            "centered",
            "rho",
            "initial_accumulator_value",
        )
    },
}


class Optimizer:
    def __init__(self, optimizer: Any, module: Any, max_grad_norm: float | None) -> None:
        self._optimizer = optimizer
        self._name = type(optimizer).__name__
        if self._name not in _SLOTS or not type(optimizer).__module__.startswith("torch.optim"):
            raise TrainerError(
                f"trainer lacks the optimizer {self._name}.",
                f"Use torch.optim's {', '.join(_SLOTS)}.",
            )
        self._names = {id(parameter): name for name, parameter in module.named_parameters()}
        if any(
            id(p) not in self._names for group in optimizer.param_groups for p in group["params"]
        ):
            raise TrainerError(
                "the optimizer has a parameter that is not the module's.",
                "Make the optimizer from the parameters of the finished module.",
            )
        self._config = self._config_now()
        self._max_grad_norm = max_grad_norm
        steps = [float(state.get("step", 1)) for state in optimizer.state.values() if state]
        self.first_step = int(max(steps, default=0))

    def _config_now(self) -> dict[str, Any]:
        first, *others = map(self._config_of, self._optimizer.param_groups)
        if any(other != first for other in others):
            raise TrainerError(
                "the optimizer's groups differ in more than lr and weight_decay.",
                "Give all of them the same other arguments.",
            )
        return first

    def _config_of(self, group: dict[str, Any]) -> dict[str, Any]:
        is_decoupled = self._name == "AdamW" or group.get("decoupled_weight_decay")
        if (
            group.get("maximize")
            or group.get("dampening")
            or (is_decoupled and self._name == "NAdam")
        ):
            raise TrainerError(
                f"trainer's {self._name} lacks maximize, dampening and decoupled_weight_decay.",
                "Leave them out.",
            )
        arguments = {ours: group[key] for key, ours in _ARGUMENTS.items() if key in group}
        arguments.update(
            zip(("beta_1", "beta_2"), map(float, group.get("betas", ())), strict=False)
        )
        return {
            "AdamW" if is_decoupled else self._name.replace("NA", "Na"): {
                **arguments,
                "pytorch": True,
            }
        }

    def settings(self, trained: Collection[str]) -> dict[str, Any]:
        ((name, arguments),) = self._config.items()
        rate = max(self.rates) or 1
        groups = [
            {
                "parameters": [
                    self._names[id(p)] for p in group["params"] if self._names[id(p)] in trained
                ],
                "learning_rate_factor": float(group["lr"]) / rate,
                "weight_decay": group["weight_decay"],
            }
            for group in self._optimizer.param_groups
        ]
        arguments = {**arguments, "learning_rate": rate, "global_clipnorm": self._max_grad_norm}
        return {"optimizer": {name: arguments}, "parameter-groups": groups}

    @property
    def rates(self) -> list[float]:
        if self._config_now() != self._config:
            raise TrainerError(
                "the optimizer's momentum has changed, and trainer follows only its rates.",
                "Give the scheduler cycle_momentum=False.",
            )
        return [float(group["lr"]) for group in self._optimizer.param_groups]

    @rates.setter
    def rates(self, rates: list[float]) -> None:
        for group, rate in zip(self._optimizer.param_groups, rates, strict=False):
            group["lr"] = rate

    @property
    def parameters(self) -> set[str]:
        return {
            self._names[id(p)] for group in self._optimizer.param_groups for p in group["params"]
        }

    def slots(self) -> Iterator[tuple[str, str, int]]:
        """Each slot's name in trainer, its name in PyTorch, and the sign between them."""
        for ours, theirs in _SLOTS[self._name].items():
            yield ours, theirs, -1 if theirs == "momentum_buffer" else 1

    def state_of(self, parameter: Any) -> dict[str, Any]:
        state: dict[str, Any] = self._optimizer.state[parameter]
        return state

    def count_steps(self, parameter: Any, steps: int) -> None:
        state, group = self.state_of(parameter), self._optimizer.param_groups[0]
        if self._name != "SGD":
            state["step"] = torch.tensor(float(self.first_step + steps))
        if self._name == "NAdam":
            fading = 0.96 ** (np.arange(1, self.first_step + steps + 1) * group["momentum_decay"])
            state["mu_product"] = torch.tensor(float(np.prod(group["betas"][0] * (1 - fading / 2))))
