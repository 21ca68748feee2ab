"""Settings of a process that exists to train. They must come before Keras loads."""

import os
from importlib.util import find_spec

from fwgen.training.memory import keep_freed_memory


def prepare_for_training() -> None:
    keep_freed_memory()
    if find_spec("jax"):
        os.environ.setdefault("KERAS_BACKEND", "jax")
