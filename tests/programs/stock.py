"""Programs as people write them, with no ranges. Usage: stock.py torch|jax, or pytest stock.py"""

import sys


def with_torch(steps: int = 12) -> None:
    import torch

    assert not torch.cuda.is_initialized()
    layers = [torch.nn.Linear(256, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 10)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        batch, labels = torch.randn(512, 256).cuda(), torch.randint(10, (512,)).cuda()
        loss = torch.nn.functional.cross_entropy(model(batch), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
    print(f"reserved={torch.cuda.max_memory_reserved()}")


def with_jax() -> None:
    import jax

    weights, batch = jax.numpy.ones((256, 256)), jax.numpy.ones((64, 256))
    gradient = jax.grad(lambda w, x: jax.numpy.tanh(x @ w).mean())
    step = jax.jit(lambda w, x: w - 0.1 * gradient(w, x))
    for _ in range(200):
        weights = step(weights, batch)
    assert float(weights.sum()) > 0


def test_three_additions() -> None:
    import torch

    values = torch.empty(8, device="cuda")
    for _ in range(3):
        values += 1


def test_beside_the_profiler() -> None:
    import torch

    values = torch.empty(8, device="cuda")
    with torch.profiler.profile() as profile:
        values *= 2
    values -= 1
    torch.cuda.synchronize()
    assert any(event.device_type.name == "CUDA" for event in profile.events())


if __name__ == "__main__":
    with_torch() if sys.argv[1] == "torch" else with_jax()
