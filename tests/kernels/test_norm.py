import torch
from torch.nn import functional as F

from cutline.kernels.norm import rms_norm


def test_the_result_and_its_gradient_are_those_of_torch():
    torch.manual_seed(0)
    x, weight, gradient = torch.randn(5, 3, 8, requires_grad=True), torch.randn(8), torch.randn(5, 3, 8)
    ours, theirs = rms_norm(x, weight, 0.1), F.rms_norm(x, [8], weight, 0.1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, gradient) for y in (ours, theirs)))
