"""The one error that users can fix by changing their input, and a way to gather many."""

from collections.abc import Iterator
from contextlib import contextmanager

from repweave.wording import printable


class InputError(ValueError):
    """Bad input. The message says where it is, what is wrong and what to do."""


class SeveralProblemsError(InputError):
    """Its `args` are the problems."""

    def __str__(self) -> str:
        return "\n- ".join([f"{len(self.args)} problems:", *self.args])


class Problems(list[str]):
    @contextmanager
    def noting(self) -> Iterator[None]:
        """Keep the block's InputError for later, and carry on."""
        try:
            yield
        except SeveralProblemsError as error:
            self.extend(error.args)
        except InputError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        distinct = list(dict.fromkeys(map(printable, self)))
        if len(distinct) > 1:
            raise SeveralProblemsError(*distinct)
        if distinct:
            raise InputError(distinct[0])
