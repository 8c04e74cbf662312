"""The two ways in which a job fails."""


class InputError(Exception):
    """The user's input is wrong. The message names the cause and what to do."""


class RunError(Exception):
    """The input was right, but the run could not go on."""
