import torch
import toy


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        return upstream * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


class Model(toy.Model):
    def attend(self, q, k, v):
        return Swish.apply(super().attend(q, k, v))


toy.train(Model())
