"""Where pickles made by release 1.0.0 look for the public functions."""

from avkern import *  # noqa: F403
