"""Element-wise functions, by the names that TensorFlow, Keras and PyTorch give them."""

from mpi_trainer.tracing.terms import Term, along, elementwise, one_hot, reduce, reshape

_OWN = """abs ceil cos erf exp floor isnan log log1p reciprocal relu round rsqrt sigmoid sign sin
softplus sqrt square tanh trunc"""

_FORMS = {
    **{name: f"{name}({{0}})" for name in _OWN.split()},
    "absolute": "abs({0})",
    "add addv2 biasadd": "{0} + {1}",
    "sub subtract": "{0} - {1}",
    "mul multiply": "{0} * {1}",
    "div realdiv divide truedivide": "{0} / {1}",
    "divnonan dividenonan": "divide_no_nan({0}, {1})",
    "mulnonan": "where({1}, {0} * {1}, 0)",
    "floordiv floordivide": "{0} // {1}",
    "floormod mod remainder": "{0} % {1}",
    "pow power": "{0} ** {1}",
    "squareddifference": "square({0} - {1})",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "neg negative": "-{0}",
    "equal eq": "{0} == {1}",
    "notequal ne": "{0} != {1}",
    "less lt": "{0} < {1}",
    "lessequal le": "{0} <= {1}",
    "greater gt": "{0} > {1}",
    "greaterequal ge": "{0} >= {1}",
    "logicaland bitwiseand": "logical_and({0}, {1})",
    "logicalor bitwiseor": "logical_or({0}, {1})",
    "logicalnot bitwisenot": "logical_not({0})",
    "where selectv2": "where({0}, {1}, {2})",
    "clipbyvalue": "clip({0}, {1}, {2})",
    "stopgradient detach": "stop_gradient({0})",
    "isfinite": "{0} - {0} == 0",
    "isinf": "abs({0}) > 3.4e38",
    "erfc": "1 - erf({0})",
    "expm1": "exp({0}) - 1",
    "log2": "log({0}) * 1.44269504",
    "log10": "log({0}) * 0.43429448",
    "cosh": "(exp({0}) + exp(-{0})) / 2",
    "sinh": "(exp({0}) - exp(-{0})) / 2",
    "tan": "sin({0}) / cos({0})",
    "xlogy": "where({0}, {0} * log(where({0}, {1}, 1)), 0)",
    "relu6": "clip({0}, 0, 6)",
    "elu": "where({0} > 0, {0}, exp(minimum({0}, 0)) - 1)",
    "selu": "1.05070099 * where({0} > 0, {0}, 1.67326324 * (exp(minimum({0}, 0)) - 1))",
    "silu": "{0} * sigmoid({0})",
    "softsign": "{0} / (1 + abs({0}))",
    "logsigmoid": "-softplus(-{0})",
}
_BY_NAME = {name: form for names, form in _FORMS.items() for name in names.split()}


def form_of(operation: str) -> str | None:
    return _BY_NAME.get(operation.lower().replace("_", ""))


def crossentropy(targets: Term, logits: Term, axis: int = -1) -> Term:
    if targets.shape != logits.shape:
        rows = list(logits.shape)
        classes = rows.pop(axis)
        targets = one_hot(reshape(targets, rows), classes, axis)
    terms = elementwise("-where({0}, {0} * {1}, 0)", targets, along("log_softmax", logits, axis))
    return reduce("sum", terms, axis, False)
