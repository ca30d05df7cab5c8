"""Lets PyTorch's ring attention run on a CPU. It lists only the kernels of a GPU."""

import torch
from torch.distributed.tensor import DTensor, Shard


def allow_on_cpu(mesh):
    from torch.distributed.tensor.experimental._context_parallel import _attention as ring

    forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
    backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default

    def around_the_ring(kernel, args, kwargs):
        own = [each.to_local() for each in args if isinstance(each, DTensor)]
        group, rest = mesh.get_group(), {"is_causal": True, "dropout_p": 0.0}
        if kernel is forward:
            results = ring._templated_ring_attention(group, 2, kernel, *own, **rest)
        else:
            results = ring._templated_ring_attention_backward(group, 2, kernel, own[0], "grad_out", *own[1:], **rest)
        return tuple(DTensor.from_local(each, mesh, [Shard(2)], run_check=False) for each in results)

    ring.custom_ops.update(dict.fromkeys([forward, backward], around_the_ring))
