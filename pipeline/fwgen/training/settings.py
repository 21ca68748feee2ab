"""The `[training]` table of a recipe."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat

from fwgen.settings import Settings

_FLOAT_STAGE = {
    "seed",
    "validation",
    "batch_size",
    "optimizer",
    "loss",
    "loss_weights",
    "float_epochs",
    "learning_rate",
    "weight_decay",
}


class Training(Settings):
    seed: int = Field(default=0, ge=0, lt=2**32)
    # What to simulate when there is no data file.
    samples: int = Field(default=20_000, gt=0)
    # The share of the rows that is held out.
    validation: float = Field(default=0.1, gt=0, lt=1)
    batch_size: int = Field(default=128, gt=0)
    # Muon orthogonalises the updates of matrices, and leaves all other weights to Adam.
    optimizer: Literal["adam", "muon"] = "adam"
    # The name of a Keras loss, or one for each output. A registered model brings its own.
    loss: str | dict[str, str] | None = None
    loss_weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    # Names of Keras metrics, scored on the held-out rows.
    metrics: tuple[str, ...] = ()

    # Zero starts from the float weights that the model already has.
    float_epochs: int = Field(default=0, ge=0)
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)

    # None is 10, or more for a small data set.
    qat_epochs: int | None = Field(default=None, gt=0)
    # Relative to the RMS of each layer's weights, since folding leaves layers on any scale.
    qat_learning_rate: float = Field(default=5e-3, gt=0)
    # The share of the loss that pulls towards the float model. Without labels it is all of it.
    distillation: float = Field(default=0.5, ge=0, le=1)
    # The least share of all weights that is pruned. None is a half, or up to the cost weight.
    sparsity: float | None = Field(default=None, ge=0, lt=1)
    # The rise in loss that is worth dividing the LUTs by e. Above 0, widths and zeros are learned.
    cost_weight: float = Field(default=0.0, ge=0, allow_inf_nan=False)

    @property
    def least_sparsity(self) -> float:
        default = 0.0 if self.cost_weight else 0.5
        return default if self.sparsity is None else self.sparsity

    def float_stage(self) -> dict[str, Any]:
        """The settings on which the float weights depend."""
        return self.model_dump(mode="json", include=_FLOAT_STAGE)
