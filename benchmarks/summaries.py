"""A summary of 10,000 tensors, beside one of 1,000 and beside torch's own walk over them."""

from torch import nn

import dash_ext
from benchmarks.timing import interleaved


def model_of(tensors):
    # No two neighbours are alike, so nothing folds.
    return nn.Sequential(*(nn.Linear(2 + number % 7, 4) for number in range(tensors // 2)))


def main():
    small, large = model_of(1_000), model_of(10_000)
    seconds = interleaved(
        5,
        small=lambda: str(dash_ext.summary(small)),
        large=lambda: str(dash_ext.summary(large)),
        torch=lambda: (large.state_dict(), repr(large)),
    )
    print(f"  10,000 tensors: {seconds['large']:.2f} s")
    print(f"  {seconds['large'] / seconds['small']:.1f} times the time for 1,000")
    print(f"  {seconds['large'] / seconds['torch']:.1f} times state_dict() and repr() of the model")


main()
