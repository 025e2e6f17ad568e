"""Writes terms as the text of a formula."""

import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mpi_trainer.errors import TrainerError, users_line
from mpi_trainer.tracing.terms import ZEROS, Term, UntraceableError, text_of


def refusal(what: Any, frames: Any) -> TrainerError:
    return TrainerError(
        f"{users_line(frames)}: this code cannot be traced, as it {what}.",
        "Write it with operations on whole tensors that treat each sample alike, such as `where` "
        "in place of `if`. docs/python.md says what can be traced.",
    )


@contextmanager
def tracing() -> Iterator[None]:
    """Gives whatever goes wrong in the user's code its line."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 10_000))  # An unrolled loop is a long chain of terms.
    try:
        yield
    except Exception as error:
        chain = [error]
        while isinstance(chain[-1].__context__, Exception):  # Keras wraps what its layers raise.
            chain.append(chain[-1].__context__)
        for cause in reversed(chain):
            if isinstance(cause, TrainerError):
                raise cause from None
        cause = chain[-1]
        frames = traceback.extract_tb(error.__traceback__) + traceback.extract_tb(
            cause.__traceback__
        )
        raise refusal(_description_of(cause), frames) from error
    finally:
        sys.setrecursionlimit(limit)


def _description_of(error: Exception) -> str:
    if isinstance(error, UntraceableError):
        return str(error)
    text = str(error).strip().partition("\n")[0]
    if re.search("Python `?bool|used as a bool", text):
        return "branches on the data"
    return f"raises {type(error).__name__} on tensors without values: {text.rstrip('.')}"


def formula(result: Term, name_of: Callable[[Term], str | None]) -> str:
    """`name_of` gives the text for the leaves, and for any other term that is there already."""
    named: dict[int, str] = {}
    uses: Counter[int] = Counter()

    def count(term: Term, times: int) -> None:
        is_new = term.key not in uses
        uses[term.key] += times
        if is_new and (name := name_of(term)):
            named[term.key] = name
        elif is_new:
            for i, operand in enumerate(term.operands):
                count(operand, term.form.count(f"{{{i}}}"))

    lines: list[str] = []

    def text(term: Term) -> str:
        if term.key in named:
            return named[term.key]
        texts = [_enclosed(text(operand), term.form, i) for i, operand in enumerate(term.operands)]
        written = term.form.format(*texts)
        if not term.operands or (uses[term.key] == 1 and len(written) < 60):
            return written
        named[term.key] = f"t{len(lines) + 1}"
        lines.append(f"{named[term.key]} = {written}")
        return named[term.key]

    count(result, 1)
    last = text(result)
    return "; ".join([*lines, last])


def _enclosed(text: str, form: str, position: int) -> str:
    is_argument = len(re.findall(rf"(?:[(\[]|, )\{{{position}\}}[,)\]]", form)) == form.count(
        f"{{{position}}}"
    )
    return text if is_argument or re.fullmatch(r"[\w.]+(\([^()]*\))?", text) else f"({text})"


def loss_formula(result: Term) -> str:
    """Its leaves are the variables of a loss, and constants."""

    def name_of(term: Term) -> str | None:
        if term is ZEROS:
            return "zeros_like(batch_flatten(y_pred)[:, 0])"
        if not term.call:
            return None
        if not term.call.config.get("constant"):
            raise UntraceableError(f"needs a {term.call.type} layer within a loss or a metric")
        return f"reshape({text_of(term.call.owner.ravel())}, {[1, *term.shape]})"

    return formula(result, name_of)
