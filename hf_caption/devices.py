"""Choose where to compute."""

import torch


def choose_device(device: str | torch.device | None) -> torch.device:
    """The named device if it works, or with no name, a GPU if there is one."""
    try:
        chosen = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"Cannot use the device {device}: {str(error).splitlines()[0]}") from None
    return chosen
