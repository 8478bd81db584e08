"""`torch.compile(module, backend="refcomp")`. PyTorch finds `backend` through an entry point.

TorchDynamo cuts Python code into FX graphs, whose inputs include the weights. Each goes through
PyTorch's ONNX exporter and refcomp's importer, once for each set of shapes that it is called with.
"""

from refcomp.pytorch.calls import backend
from refcomp.pytorch.tensors import torch

# Otherwise TorchDynamo silently leaves every function that touches an LSTM, GRU or RNN to PyTorch.
# It has no such setting for one backend alone. Assigning to it reaches only this thread, and the
# default misses a thread in which an earlier `torch.export` has put the old value back.
torch._dynamo.config.allow_rnn = True
torch._dynamo.config._config["allow_rnn"].default = True

__all__ = ["backend"]
