"""What a call puts on the GPU."""

import torch
from torch.profiler import DeviceType, ProfilerActivity, profile


def kernels_launched_by(function, *arguments):
    """The names of the kernels, copies and fills of a call that is not the first."""
    function(*arguments)
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        function(*arguments)
        torch.cuda.synchronize()
    return [event.name for event in profiler.events() if event.device_type == DeviceType.CUDA]
