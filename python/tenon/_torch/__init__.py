"""All that needs PyTorch."""

import torch

from tenon._core import Error
from tenon._releases import is_supported, refusal

if not is_supported(torch.__version__):
    raise Error(refusal(torch.__version__))
