"""Errors in one column, to which the schema adds the column's name."""

from collections.abc import Iterator
from contextlib import contextmanager


class ColumnError(Exception):
    """An error whose message continues a sentence that starts with the column's name."""

    def __init__(self, message: str, exception_type: type[Exception] = ValueError) -> None:
        super().__init__(message)
        self.exception_type = exception_type

    def add_column_name(self, description: str) -> Exception:
        """Return the exception that the user sees."""
        return self.exception_type(f"{description} {self}")


@contextmanager
def name_column_errors(description: str) -> Iterator[None]:
    """Prefix the message of any `ColumnError` with the column's `description`."""
    try:
        yield
    except ColumnError as error:
        raise error.add_column_name(description) from None


def make_unsupported_type_error(type_name: str) -> ColumnError:
    """Return the error for values that are neither text, numbers nor dates."""
    return ColumnError(
        f"holds values of type {type_name}, but each value in the X argument must be a string, "
        "a number, a date or missing. Expand the column into scalar columns, or drop it.",
        TypeError,
    )
