"""Problems that the user can mend, which the command line shows as a message with no traceback."""


class UserError(Exception):
    pass


class RunStopped(UserError):
    """The run was asked to stop, and has saved its state."""
