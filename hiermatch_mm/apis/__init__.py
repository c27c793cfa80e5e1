"""What the commands do, for use from Python."""

from hiermatch_mm.apis.run import test, train

__all__ = ["test", "train"]
