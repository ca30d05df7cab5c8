import torch
import toy


class Adam(torch.optim.Adam):
    @torch.no_grad()
    def step(self):
        group = self.param_groups[0]
        lr, (beta1, beta2), eps = group["lr"], group["betas"], group["eps"]
        for p in group["params"]:
            state = self.state[p]
            t = state["step"] = state.get("step", 0) + 1
            m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * p.grad
            v = state["exp_avg_sq"] = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * p.grad**2
            p -= lr * (m / (1 - beta1**t)) / ((v / (1 - beta2**t)).sqrt() + eps)


model = toy.Model()
toy.train(model, Adam(model.parameters()))
