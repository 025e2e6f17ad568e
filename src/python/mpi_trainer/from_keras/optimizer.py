"""The compiled optimizer: its settings, its learning rate and its state."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpi_trainer.data.batch import to_numpy
from mpi_trainer.errors import TrainerError
from mpi_trainer.from_keras.library import is_keras_3, is_keras_own

# For each of trainer's slots: Keras's lists of variables, and the slots of its legacy classes.
_SLOTS = {
    "momentum": (("_momentums", "momentums"), ("m", "momentum")),
    "velocity": (("_velocities",), ("v", "rms")),
    "velocity_hat": (("_velocity_hats",), ("vhat",)),
    "average_gradient": (("_average_gradients",), ("mg",)),
    "accumulator": (("_accumulators",), ("accumulator",)),
    "accumulated_grad": (("_accumulated_grads",), ("accum_grad",)),
    "accumulated_delta_var": (("_accumulated_delta_vars",), ("accum_var",)),
    "average": (("_model_variables_moving_average",), ()),
}


class Optimizer:
    def __init__(self, keras: Any, optimizer: Any) -> None:
        self._keras = keras
        self._optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        self._name = type(self._optimizer).__name__
        if not is_keras_own(type(self._optimizer)):
            raise TrainerError(
                f"the optimizer {self._name} is not one of Keras's own.",
                "Compile the model with SGD, Adam, AdamW, Nadam, RMSprop, Adagrad or Adadelta.",
            )
        self._is_legacy = hasattr(self._optimizer, "get_slot")
        rate = (
            self._optimizer._hyper["learning_rate"]
            if self._is_legacy
            else self._optimizer._learning_rate
        )
        self._schedule = rate if callable(rate) else None
        self.first_iteration = int(to_numpy(self._optimizer.iterations))

    @property
    def has_own_schedule(self) -> bool:
        return self._schedule is not None and not is_keras_own(type(self._schedule))

    def config(self) -> dict[str, Any]:
        if not self.has_own_schedule:
            return {"class_name": self._name, "config": self._optimizer.get_config()}
        # Its own get_config may well be missing.
        vars(self._schedule)["get_config"] = dict
        try:
            config = self._optimizer.get_config() if hasattr(self._schedule, "get_config") else {}
        finally:
            del vars(self._schedule)["get_config"]
        return {"class_name": self._name, "config": {**config, "learning_rate": self.rate_at(0)}}

    def rate_at(self, step: int) -> float | None:
        """None where trainer follows the schedule itself."""
        if self._schedule is None:
            return float(to_numpy(self._optimizer.learning_rate))
        if not self.has_own_schedule:
            return None
        is_scheduled = isinstance(
            self._schedule, self._keras.optimizers.schedules.LearningRateSchedule
        )
        arguments = [np.int64(self.first_iteration + step)] * is_scheduled
        return float(to_numpy(self._schedule(*arguments)))

    def set_rate(self, rate: float) -> None:
        if self._schedule is None:
            self._optimizer.learning_rate.assign(rate)

    def undecayed(self, variables: list[Any]) -> list[Any]:
        if not getattr(self._optimizer, "weight_decay", None):
            return []
        self.build(variables)
        return [v for v in variables if not self._optimizer._use_weight_decay(v)]

    def build(self, variables: list[Any]) -> None:
        if self._is_legacy:
            self._optimizer._create_all_weights(variables)
        elif not getattr(self._optimizer, "built" if is_keras_3(self._keras) else "_built", False):
            self._optimizer.build(variables)

    def slots(self, variable: Any) -> Iterator[tuple[str, Any, int]]:
        """Each slot's name in trainer, its variable, and the sign that it has there."""
        for name, (lists, legacy_names) in _SLOTS.items():
            sign = -1 if name == "momentum" and self._name == "RMSprop" else 1
            if self._is_legacy:
                for slot in set(legacy_names) & set(self._optimizer.get_slot_names()):
                    yield name, self._optimizer.get_slot(variable, slot), sign
                continue
            for slots in filter(None, (getattr(self._optimizer, key, None) for key in lists)):
                if (
                    slot := slots[self._index_of(variable)]
                ) is not None and slot.shape == variable.shape:
                    yield name, slot, sign

    def _index_of(self, variable: Any) -> int:
        indices = (
            getattr(self._optimizer, "_trainable_variables_indices", None)
            or self._optimizer._index_dict
        )
        if self._optimizer._var_key(variable) not in indices:
            raise TrainerError(
                "the optimizer was made for other weights than those that train now.",
                "Compile the model again, with a new optimizer, after changing `trainable`.",
            )
        return int(indices[self._optimizer._var_key(variable)])

    def advance(self, steps: int) -> None:
        iterations = self.first_iteration + steps
        getattr(self._optimizer, "_iterations", self._optimizer.iterations).assign(iterations)
        if self._name == "Nadam":
            config = self._optimizer.get_config()
            fading = 0.96 ** (np.arange(1, iterations + 1) * config.get("decay", 1))
            product = np.prod(config["beta_1"] * (1 - fading / 2))
            (self._optimizer._m_cache if self._is_legacy else self._optimizer._u_product).assign(
                product
            )

    def finish(self, variables: list[Any]) -> None:
        if getattr(self._optimizer, "use_ema", False):
            self._optimizer.finalize_variable_values(variables)
