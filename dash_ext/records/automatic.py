"""The names of the metrics that automatic capture records."""

PREFIX = "auto/"
LOSS = "auto/loss"
ACCURACY = "auto/accuracy"
VALIDATION_LOSS, VALIDATION_ACCURACY = "auto/val_loss", "auto/val_accuracy"
VALIDATION_CONFUSION = "auto/val_confusion"
RATE = "auto/lr"
GRADIENT_NORM = "auto/grad_norm"
LOSS_SCALE = "auto/loss_scale"
SKIPPED_STEPS = "auto/skipped_steps"
STEP_TIME = "auto/step_time"
DATA_TIME = f"{STEP_TIME}/data"
# In a job: the step without its waits for other ranks.
OWN_TIME = "auto/own_time"
# The suffix of copies that train beside the model that they are copies of.
COPIES = "/copies"
# The whole step, and its parts.
STEP_TIMES = (
    *(STEP_TIME, DATA_TIME),
    *(f"{STEP_TIME}/{part}" for part in ("forward", "backward", "optimizer")),
)


def with_suffix(name: str, suffix: str) -> str:
    """The name that the first model's metric has for a further model. Others stay as they are."""
    outcomes = LOSS, ACCURACY, VALIDATION_LOSS, VALIDATION_ACCURACY, VALIDATION_CONFUSION
    for own in (*outcomes, RATE, GRADIENT_NORM, LOSS_SCALE, SKIPPED_STEPS):
        if name == own or name.startswith(f"{own}/"):
            return own + suffix + name.removeprefix(own)
    return name


def rate_names(suffix: str, groups: int) -> list[str]:
    return [RATE + suffix + (f"/group{group}" if group else "") for group in range(groups)]
