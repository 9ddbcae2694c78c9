"""The error that a route answers with a status of its own. Any other `DemptError` gives 400."""

from dempt_jax.errors import DemptError


class Refusal(DemptError):
    """A request that is not carried out. `details` join the message in the answer."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status, self.details = status, details
