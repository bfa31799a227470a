"""All that needs PyTorch.

Each subpackage imports only those before it: interception, execution, blocks, subjects, and then
fake_cuda, explaining and judging.
"""

import torch

from tenon._core import Error
from tenon._exchange import attach_torch
from tenon._releases import is_supported, refusal

if not is_supported(torch.__version__):
    raise Error(refusal(torch.__version__))
attach_torch()
