"""The error for a user's mistake. Any other exception is a bug of ours, or a fault of the machine."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""
