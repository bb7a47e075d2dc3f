"""Errors that are the user's to fix, and so are shown without a traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """A mistake in the input or the set-up. The message names the cause and the fix."""


class NotApplicable(UserError):
    """This method cannot use this data. Tables show the reason in place of a figure."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> UserError:
    return UserError(f"Unknown {kind} {name!r}. Choose from: {', '.join(sorted(choices))}.")


def require_version(what: str, found: object, supported: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if not isinstance(found, int):
        raise UserError(f"{what} has no format version, so Telltrace did not write it.")
    if found > supported:
        raise UserError(
            f"{what} has format version {found}, and this Telltrace reads up to version "
            f"{supported}. Upgrade Telltrace to open it."
        )
