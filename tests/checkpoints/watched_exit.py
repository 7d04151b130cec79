"""gqa-calc, reporting how many DistributedDataParallel wrappers are alive when the process group ends."""

import gc

import torch

from gqa_calc import cli

destroy = torch.distributed.destroy_process_group


def report_and_destroy(*args):
    alive = sum(type(thing) is torch.nn.parallel.DistributedDataParallel for thing in gc.get_objects())
    print(f"{alive} wrappers outlive the group")
    destroy(*args)


if __name__ == "__main__":
    torch.distributed.destroy_process_group = report_and_destroy
    cli.main()
