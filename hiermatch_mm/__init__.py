"""Train an image classifier from labels at any level of a class hierarchy."""

__version__ = "0.1.0"
